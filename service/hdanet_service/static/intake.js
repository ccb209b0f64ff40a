// The ways in which files arrive: picked, dropped or pasted.
import { $ } from "./dom.js";

const IMAGE_NAME = /^[^.].*\.(png|apng|jpe?g|jfif|webp|avif|hei[cf]|tiff?|bmp|gif|jxl|jp2|j2k|psd|tga|dds|ico)$/i;

async function imagesIn(folder) {
  const [reader, entries, files] = [folder.createReader(), [], []];
  // A reader gives a hundred entries at a time.
  for (let more; (more = await new Promise((resolve) => reader.readEntries(resolve, () => resolve([])))).length; ) {
    entries.push(...more);
  }
  for (const entry of entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }))) {
    if (entry.isDirectory && !entry.name.startsWith(".")) files.push(...(await imagesIn(entry)));
    if (entry.isFile && IMAGE_NAME.test(entry.name)) {
      files.push(await new Promise((resolve) => entry.file(resolve, () => resolve(new File([], entry.name)))));
    }
  }
  return files;
}

/** A file that the user names is always sent: the server knows an image by its content. */
async function filesOf({ items }) {
  const found = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? imagesIn(entry) : item.getAsFile();
  });
  return (await Promise.all(found)).flat();
}

export function onFiles(take) {
  const [input, veil] = [$("#files"), $("#veil")];
  $("#drop").onclick = (event) => event.target === input || input.click();
  input.onchange = () => {
    take([...input.files]);
    input.value = ""; // Or the same file could not be picked twice.
  };

  let depth = 0;
  const onDrag = (type, act) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      act(event);
      veil.hidden = depth <= 0;
    });
  onDrag("dragenter", () => depth++);
  onDrag("dragleave", () => depth--);
  onDrag("dragover", () => {});
  onDrag("drop", ({ dataTransfer }) => {
    depth = 0;
    filesOf(dataTransfer).then(take);
  });

  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    filesOf(event.clipboardData).then(take);
  });
}
