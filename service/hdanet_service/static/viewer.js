// The chosen picture: its result beside its original or another result, and what can be done with it.
import { setSize } from "./camera.js";
import { $, element, onPress, setText, showProgress } from "./dom.js";
import "./gestures.js";
import { currentOptions, sameOptions } from "./options.js";
import { clearRivals, labelOf, onRivalChoice, rivalsOf, showRivals } from "./rivals.js";
import { saveOne } from "./saving.js";
import { Side } from "./side.js";
import { showTraits } from "./traits.js";
import { choiceOf, expiryOf, formatName, sizesOf, stateOf, timingsOf } from "./words.js";

const TEXTS = ["#title", "#sizes", "#traits", "#errand", "#notice p", "#remark", "#choice", "#timings"];
const [before, after] = ["#before", "#after"].map((id) => new Side($(id), redraw));
/** The `picture`, its `collection`, the list's `add`, the `rival` that it is held against, the `page` from 0, and the last `trouble`. */
let view = null;

const previewOf = (picture, side) => picture.previews(side)[view.page];

function resultOf(picture, tag, alt) {
  const preview = previewOf(picture, "after");
  const load = (hooks) => picture.result(hooks, preview);
  return picture.state === "succeeded" ? { id: `${picture.record.job.id} ${view.page}`, load, tag, alt } : null;
}

function showSides({ picture, rival }) {
  const { id, job } = picture.record;
  after.show(resultOf(picture, rival ? labelOf(picture, rival) : "After", "The enlarged picture"));
  if (rival) return before.show(resultOf(rival, labelOf(rival, picture), "The other result"));
  // An animation starts when it is first drawn, so an original that is loaded again plays in step with the result.
  const again = Boolean(after.image) && job.input.frames > 1;
  const preview = previewOf(picture, "before");
  const load = (hooks) => (preview ? picture.result(hooks, preview) : picture.original());
  const original = { id: `${id} ${again} ${preview?.page}`, load, tag: "Before", alt: "The original" };
  before.show((preview || picture.hasOriginal) && picture.state !== "removing" ? original : null);
}

function fitCamera({ picture }) {
  const { job, options } = picture.record;
  if (job) return setSize(previewOf(picture, "after") ?? job.output);
  if (!before.image) return;
  const [width, height] = [before.image.naturalWidth, before.image.naturalHeight].map((side) => side * (options.scale || 4));
  setSize({ width, height });
}

function noticeOf({ picture }) {
  if (picture.state !== "succeeded") return { text: stateOf(picture), progress: picture.busy ? picture.progress : undefined };
  if (after.image !== null) return after.notice ?? {};
  const { format } = picture.record.job.output;
  return { text: `The result is ready to download, but this browser cannot show this ${formatName(format)}.` };
}

function remarkOf({ picture, rival }) {
  if (!after.image || before.image) return "";
  if (rival) {
    const state = rival.state === "succeeded" ? (before.notice?.text ?? "This browser cannot show it.") : stateOf(rival);
    return `${labelOf(rival, picture)}: ${state}`;
  }
  if (before.image === undefined) return "";
  if (!picture.hasOriginal) return "This browser has no copy of the original, so there is nothing to compare with.";
  return `This browser cannot show the ${formatName(picture.record.job.input.format)} original, so this is the result alone.`;
}

function showNotice({ text = "", progress }) {
  $("#notice").hidden = !text;
  setText($("#notice p"), text);
  $("#notice progress").hidden = progress === undefined;
  showProgress($("#notice progress"), progress ?? null);
}

function showPages(count) {
  $("#paging").hidden = count < 2;
  if (view.page >= count) view.page = 0;
  if ($("#page").length !== count) {
    $("#page").replaceChildren(...Array.from({ length: count }, (_, index) => element("option", { text: `${index + 1} of ${count}` })));
  }
  $("#page").selectedIndex = view.page;
}

function showTimings(timings) {
  const pairs = timings.map(([name, value]) => {
    const pair = element("div");
    pair.append(element("dt", { textContent: name }), element("dd", { textContent: value }));
    return pair;
  });
  $("#timings").replaceChildren(...pairs);
}

export function redraw() {
  if (!view) return;
  const { picture, collection } = view;
  const { state, download, record } = picture;
  const { job, options } = record;
  const done = state === "succeeded";
  const rivals = rivalsOf(picture, collection.pictures);
  if (view.rival && !(done && rivals.includes(view.rival))) {
    if (["failed", "expired"].includes(view.rival.state)) view.trouble = `${labelOf(view.rival, picture)}: ${view.rival.reason}`;
    view.rival = null;
  }

  $("#viewer").dataset.state = state;
  setText($("#title"), picture.name);
  showPages(picture.previews("after").length);
  setText($("#sizes"), job ? sizesOf(job, previewOf(picture, "before"), previewOf(picture, "after")) : "\u00a0");
  showTraits($("#traits"), record);
  $("#again").hidden = !picture.hasOriginal || sameOptions(options, currentOptions());
  $("#download").disabled = !done;
  setText($("#errand"), download?.text ?? view.trouble ?? "");
  $("#errand").classList.toggle("bad", download?.over ?? true);

  showSides(view);
  fitCamera(view);
  $("#frame").classList.toggle("comparing", Boolean(before.image && after.image));
  showNotice(noticeOf(view));

  $("#rivals").hidden = !done;
  showRivals(picture, rivals, view.rival);
  setText($("#remark"), remarkOf(view));
  setText($("#choice"), done ? `${choiceOf(job)} ${expiryOf(job)}`.trim() : "");
  showTimings(done ? timingsOf(job) : []);
}

/** Takes a `picture`, its `collection` and the list's `add`. With null, it leaves nothing of the last on the page. */
export function show(chosen) {
  view?.stop.abort();
  view = chosen && { ...chosen, rival: null, page: 0, stop: new AbortController() };
  for (const side of [before, after]) side.show(null);
  clearRivals();
  for (const id of TEXTS) $(id).replaceChildren();
  view?.picture.addEventListener("change", redraw, { signal: view.stop.signal });
  redraw();
}

/** Gives `use` the request that makes the chosen picture again with other options, unless the user has moved on. */
async function remake(options, use) {
  const own = view;
  try {
    const file = await own.picture.original();
    const { path, source } = own.picture.record;
    if (own === view) use({ file, path, source, options }, own);
  } catch (error) {
    own.trouble = error.message;
    redraw();
  }
}

function compareWith(rival) {
  Object.assign(view, { rival, trouble: null });
  rival?.addEventListener("change", redraw, { signal: view.stop.signal });
  redraw();
}

onRivalChoice(({ rival, options }) =>
  options ? remake(options, (request, { collection }) => compareWith(collection.add([request])[0])) : compareWith(rival),
);
onPress($("#download"), () => saveOne(view.picture, view.collection.signal));
onPress($("#again"), () =>
  remake(currentOptions(), (request, { picture, add }) => {
    add([request]);
    if (picture.state === "failed") picture.remove();
    else if (picture.busy && picture.state !== "removing") picture.cancel();
  }),
);
$("#page").onchange = ({ target }) => {
  view.page = target.selectedIndex;
  redraw();
};
$("#options").addEventListener("change", redraw);
