// The list of a collection's pictures: which one is chosen, how they stand, and what acts on them all.
import { $, onPress, setText } from "./dom.js";
import { rowOf } from "./row.js";
import { saveAll, saveOne } from "./saving.js";
import { redraw, show } from "./viewer.js";
import { counted, setbacksOf, stateOf } from "./words.js";

/** Each picture's row. */
const rows = new Map();
let collection;
let chosen = null;
/** Stops the ZIP that is being made. */
let packing = null;
let due = false;

const finished = () => collection.pictures.filter(({ state }) => state === "succeeded");

function draw() {
  const { pictures } = collection;
  const [busy, done, setbacks] = [pictures.filter((picture) => picture.busy).length, finished().length, setbacksOf(pictures)];
  const bad = pictures.some(({ state }) => ["failed", "expired"].includes(state));
  $("main").classList.toggle("working", rows.size > 0);
  setText($("#done"), `${done} of ${rows.size} done`);
  setText($("#setbacks"), setbacks);
  setText($("#overview"), `See all ${rows.size} images${setbacks && `: ${setbacks}`}`);
  for (const id of ["#setbacks", "#overview"]) $(id).classList.toggle("bad", bad);
  $("#overview").hidden = rows.size < 2;
  $("#download-all").hidden = done < 2 && !packing;
  setText($("#download-all"), packing ? "Stop" : "Download all");
  document.title = busy ? `(${busy} to go) HDANet` : bad ? `(${setbacks}) HDANet` : "HDANet";
  redraw();
}

/** Once for all the changes that come together, such as those of a whole folder. */
function drawSoon() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

function choose(picture) {
  if (rows.has(chosen)) $(".open", rows.get(chosen)).removeAttribute("aria-current");
  if (picture) $(".open", rows.get(picture)).setAttribute("aria-current", true);
  chosen = picture;
  show(picture && { picture, collection, add });
}

function enter(picture) {
  const row = rowOf(picture, {
    open() {
      choose(picture);
      $("#viewer").scrollIntoView({ block: "nearest" });
    },
    download: () => saveOne(picture, collection.signal),
    retry: () => picture.retry(),
    cancel: () => picture.cancel(),
    remove: () => picture.remove(),
  });
  const { pictures } = collection;
  $("#list").insertBefore(row, rows.get(pictures[pictures.indexOf(picture) + 1]) ?? null);
  rows.set(picture, row);
  let { state } = picture;
  const onChange = () => {
    if (state === picture.state) return;
    state = picture.state;
    if (!picture.busy) $("#spoken").textContent = `${picture.name}: ${stateOf(picture)}`;
    drawSoon();
  };
  picture.addEventListener("change", onChange, { signal: collection.signal });
  if (!chosen) choose(picture);
  drawSoon();
}

function leave(picture) {
  const row = rows.get(picture);
  const beside = row.nextElementSibling ?? row.previousElementSibling;
  if (beside && row.contains(document.activeElement)) $(".open", beside).focus();
  row.remove();
  rows.delete(picture);
  if (picture === chosen) choose([...rows.keys()].find((other) => rows.get(other) === beside) ?? null);
  drawSoon();
}

/** As `Collection.add`, and shows the first of them. */
export function add(requests) {
  const [first] = collection.add(requests);
  if (!first) return;
  choose(first);
  draw();
  $("#list").scrollTop = rows.get(first).offsetTop - $("#list li").offsetTop;
}

/** Leaves nothing on the page of the one before. */
export function showCollection(next) {
  collection = next;
  packing?.abort();
  rows.clear();
  for (const id of ["#list", "#spoken", "#packing"]) $(id).replaceChildren();
  choose(null);
  collection.addEventListener("add", ({ detail }) => enter(detail));
  collection.addEventListener("remove", ({ detail }) => leave(detail));
  draw();
}

onPress($("#download-all"), async () => {
  if (packing) return packing.abort();
  packing = new AbortController();
  draw();
  await saveAll(finished(), packing.signal, (text) => setText($("#packing"), text));
  packing = null;
  draw();
});

onPress($("#clear"), () => {
  const { pictures } = collection;
  const [results, unfinished] = [finished().length, pictures.filter(({ busy, state }) => busy && state !== "removing").length];
  const losses = [
    results && `This deletes ${counted(results, "result")} from the server, so check that your downloads have arrived.`,
    unfinished && `It stops ${counted(unfinished, "unfinished picture")}.`,
  ].filter(Boolean);
  if (losses.length && !confirm(["Remove all?", ...losses].join(" "))) return;
  packing?.abort();
  setText($("#packing"), "");
  choose(null);
  for (const picture of pictures) picture.remove();
  choose(collection.pictures[0] ?? null);
});
