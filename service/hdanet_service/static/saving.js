// Hands results to the browser. No page learns whether they then reach the disk, so nothing here counts one as saved.
import { crc32 } from "./crc.js";
import { element } from "./dom.js";
import { nameOf, pathMaker } from "./names.js";
import { isLoss } from "./problems.js";
import { counted, waitingFor } from "./words.js";
import { zip } from "./zip.js";

function handOver(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function saveOne(picture, signal) {
  if (picture.download && !picture.download.over) return;
  const say = (text, over = false) => picture.show({ download: { text, over } });
  try {
    say("Downloading…");
    const file = await picture.result({
      signal,
      onBytes: (loaded, total) => say(`Downloading ${Math.floor((100 * loaded) / total)}%`),
      onDelay: (problem) => say(`Not downloaded yet. ${waitingFor(problem)}`),
    });
    handOver(file, nameOf(file.name, picture.record.options));
    picture.show({ download: null });
  } catch (error) {
    say(`The download failed. ${error.message}`, true);
  }
}

/** One ZIP of those that still have a result. `say` hears how it goes, and at the end what was left out. */
export async function saveAll(pictures, signal, say) {
  const pathFor = pathMaker();
  let packed = 0;

  async function* files() {
    for (const [index, picture] of pictures.entries()) {
      if (picture.state !== "succeeded") continue;
      const packing = `Packing ${index + 1} of ${pictures.length}…`;
      say(packing);
      try {
        const blob = await picture.result({ signal, onDelay: (problem) => say(`${packing} ${waitingFor(problem)}`) });
        const { path, options } = picture.record;
        yield { path: pathFor(path, nameOf(blob.name, options)), blob, crc: await crc32(blob) };
        packed++;
      } catch (error) {
        if (!isLoss(error)) throw error;
      }
    }
  }

  try {
    // The results stay in the browser's store of blobs, which spills to the disk. The archive only refers to them.
    const parts = [];
    for await (const part of zip(files())) parts.push(part);
    signal.throwIfAborted();
    if (packed) handOver(new Blob(parts, { type: "application/zip" }), "enlarged.zip");
    const missing = pictures.length - packed;
    say(missing ? `The ZIP lacks ${counted(missing, "picture")} that the server no longer has.` : "");
  } catch (error) {
    say(signal.aborted ? "" : `The download failed. ${error.message}`);
  }
}
