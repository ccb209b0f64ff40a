// Joins the parts: the list of pictures, which one is chosen, and what acts on them all.
import { trouble } from "./api.js";
import { $ } from "./dom.js";
import { onFiles } from "./intake.js";
import { currentOptions } from "./options.js";
import { sleep } from "./pacing.js";
import { Picture } from "./picture.js";
import { rowOf } from "./row.js";
import { savedEntries } from "./storage.js";
import { show } from "./viewer.js";
import { stateOf } from "./words.js";

/** Each picture's row. */
const rows = new Map();
let chosen;

const those = (test) => [...rows.keys()].filter(test);
const finished = () => those(({ state }) => state === "succeeded");

function draw() {
  const [busy, done] = [those((picture) => picture.busy).length, finished().length];
  $("main").classList.toggle("working", rows.size > 0);
  const failed = those(({ state }) => state === "failed").length;
  $("#count").textContent = `${done} of ${rows.size} done`;
  $("#overview").textContent = `See all ${rows.size} images${failed ? `: ${failed} failed` : ""}`;
  $("#overview").classList.toggle("bad", failed > 0);
  $("#overview").hidden = rows.size < 2;
  $("#download-all").hidden = done < 2;
  const changed = JSON.stringify(chosen?.options) !== JSON.stringify(currentOptions());
  $("#again").hidden = !(changed && chosen?.file);
  document.title = busy ? `(${busy} to go) HDANet` : "HDANet";
}

function choose(picture) {
  for (const [other, row] of rows) $(".open", row).setAttribute("aria-current", other === picture);
  chosen = picture;
  draw();
  show(picture);
}

function remove(picture) {
  const order = [...rows.keys()];
  const neighbour = order[order.indexOf(picture) + 1] ?? order[order.indexOf(picture) - 1];
  rows.get(picture).remove();
  rows.delete(picture);
  picture.remove();
  if (picture === chosen) choose(neighbour);
  draw();
  (neighbour ? $(".open", rows.get(neighbour)) : $("#pick")).focus();
}

function add(pictures) {
  for (const picture of pictures) {
    const row = rowOf(picture, {
      open() {
        choose(picture);
        $("#viewer").scrollIntoView({ block: "nearest" });
      },
      download: () => picture.download(),
      retry: () => picture.retry(currentOptions()),
      cancel: () => picture.cancel(),
      remove: () => remove(picture),
    });
    rows.set(picture, row);
    $("#list").append(row);
    picture.start();
    let { state } = picture;
    picture.addEventListener("change", () => {
      if (state === picture.state) return;
      state = picture.state;
      if (!picture.busy) $("#spoken").textContent = `${picture.name}: ${stateOf(picture)}`;
      draw();
    });
  }
  if (!pictures.length) return;
  choose(pictures[0]);
  $("#list").scrollTop = rows.get(chosen).offsetTop - $("#list li").offsetTop;
}

onFiles((files) => {
  $("#trouble").textContent = files.length ? "" : "There are no images in that folder.";
  add(files.map((file) => Picture.of(file, currentOptions())));
});
$("#options").addEventListener("change", draw);
$("#download").onclick = () => chosen.download();
$("#again").onclick = () => {
  if (chosen.busy) chosen.cancel();
  add([Picture.of(chosen.file, currentOptions())]);
};
$("#as-png").onclick = () => add([Picture.of(chosen.file, { ...chosen.options, output_format: "png" })]);
$("#download-all").onclick = async () => {
  for (const picture of finished()) {
    await picture.download();
    await sleep(0.2); // Chromium drops downloads past ten a second.
  }
};
$("#clear").onclick = () => {
  const lost = those(({ busy, state, downloaded }) => busy || (state === "succeeded" && !downloaded)).length;
  if (lost && !confirm(`Remove all? ${lost} of them ${lost > 1 ? "have" : "has"} not been downloaded.`)) return;
  choose(undefined);
  [...rows.keys()].forEach(remove);
};

add((await savedEntries()).map((entry) => new Picture(entry)));

// A job that waits for a worker that is not there would otherwise wait without a word.
for (let said = ""; ; await sleep(3)) {
  const reason = those(({ state }) => state === "queued").length ? await trouble() : "";
  if (reason !== said) $("#trouble").textContent = reason && `${reason} Your images will wait.`;
  said = reason;
}
