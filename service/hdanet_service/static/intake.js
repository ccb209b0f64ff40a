// The ways in which files arrive: picked, dropped or pasted.
import { $ } from "./dom.js";
import { sifted, walk } from "./folders.js";

const named = (file) => ({ path: file.name, file });
const orEmpty = (found, path) => (found.length ? found : [{ path, reason: "The folder is empty." }]);

async function transferred({ items }) {
  const found = [...items].filter(({ kind }) => kind === "file").map(async (item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? orEmpty(await sifted(await walk(entry)), entry.name) : named(item.getAsFile());
  });
  return (await Promise.all(found)).flat();
}

/** `take` gets a promise of `{path, file}` for each file to enlarge, and `{path, reason}` for each that is skipped. */
export function onFiles(take) {
  const [files, folder, veil] = [$("#files"), $("#folder"), $("#veil")];
  const onPick = (input, list) => {
    input.onchange = () => {
      take(list([...input.files]));
      input.value = ""; // Or the same file could not be picked twice.
    };
  };
  $("#drop").onclick = ({ target }) => (target.closest("#pick-folder") ? folder : files).click();
  onPick(files, async (picked) => picked.map(named));
  onPick(folder, (picked) => sifted(picked.map((file) => ({ path: file.webkitRelativePath || file.name, file }))));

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
    take(transferred(dataTransfer));
  });

  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    take(transferred(event.clipboardData));
  });
}
