// The chosen picture: its original, its result and its timings.
import { setSize } from "./camera.js";
import { $, element, showProgress } from "./dom.js";
import "./gestures.js";
import { imageOf } from "./previews.js";
import { choiceOf, formatName, sizesOf, stateOf, timingsOf } from "./words.js";

/** In `before` and `after`, undefined is not loaded yet, and null cannot be shown. */
let view = null;

function put(side, image) {
  const sheet = $(`#${side} .sheet`);
  if (sheet.firstChild !== (image ?? null)) sheet.replaceChildren(...(image ? [image] : []));
}

function noticeOf({ picture, after, fetching }) {
  if (picture.state !== "succeeded") return { text: stateOf(picture), progress: picture.busy ? picture.progress : undefined };
  if (after === undefined) return fetching;
  if (after) return {};
  const { format } = picture.job.output;
  return {
    text: `The result is ready to download, but this browser cannot show this ${formatName(format)}.`,
    offerPng: Boolean(picture.file) && ["tiff", "avif", "jxl", "tga"].includes(format),
  };
}

function remarkOf({ picture, before, after }) {
  if (!after || before !== null) return "";
  if (!picture.file) return "This browser had no room to keep the original, so there is nothing to compare with.";
  return `This browser cannot show the ${formatName(picture.job.input.format)} original, so this is the result alone.`;
}

function draw() {
  const { picture, before, after } = view;
  const { job, state } = picture;
  const done = state === "succeeded";
  if (done && !view.fetching) loadResult(view);
  $("#viewer").dataset.state = state;
  $("#title").textContent = picture.name;
  $("#sizes").textContent = job ? sizesOf(job) : "\u00a0";
  $("#download").disabled = !done;

  if (job) setSize(job.output);
  else if (before) {
    const sides = [before.naturalWidth, before.naturalHeight].map((side) => side * (picture.options.scale || 4));
    const [width, height] = before.matches(".on-its-side") ? sides.reverse() : sides;
    setSize({ width, height });
  }
  put("before", before);
  put("after", done ? after : null);
  $("#frame").classList.toggle("comparing", Boolean(done && before && after));

  const { text, progress, offerPng } = noticeOf(view);
  $("#notice").hidden = !text;
  $("#notice p").textContent = text;
  $("#notice progress").hidden = progress === undefined;
  showProgress($("#notice progress"), progress ?? null);
  $("#as-png").hidden = !offerPng;
  $("#remark").textContent = remarkOf(view);
  $("#choice").textContent = done ? choiceOf(job) : "";
  $("#timings").replaceChildren(
    ...(done ? timingsOf(job) : []).map(([name, value]) => {
      const pair = element("div");
      pair.append(element("dt", { textContent: name }), element("dd", { textContent: value }));
      return pair;
    }),
  );
}

function change(own, changes) {
  Object.assign(own, changes);
  if (own === view) draw();
}

async function loadResult(own) {
  const { signal } = own.stop;
  const text = "Fetching the result…";
  own.fetching = { text, progress: null };
  try {
    const file = await own.picture.result({
      signal,
      onProgress: (progress) => change(own, { fetching: { text, progress } }),
      onDelay: (reason) => change(own, { fetching: { text: reason ?? text, progress: null } }),
    });
    const after = await imageOf(file, "The enlarged picture", signal);
    // An animation starts when it is first drawn, so a fresh original plays in step with the result.
    const restart = own.picture.file && own.picture.job.input.frames > 1;
    change(own, restart ? { after, before: await imageOf(own.picture.file, "The original", signal) } : { after });
  } catch (error) {
    // A result that has gone fails the picture, and a retry must fetch the new one.
    change(own, { fetching: own.picture.state === "succeeded" ? { text: error.message } : null });
  }
}

/** Holds one result at a time. With no picture, it lets go of the last. */
export function show(picture) {
  view?.stop.abort();
  const own = (view = picture && { picture, stop: new AbortController() });
  if (!own) return ["before", "after"].forEach((side) => put(side, null));
  const { signal } = own.stop;
  picture.addEventListener("change", draw, { signal });
  if (!picture.file) own.before = null;
  else imageOf(picture.file, "The original", signal).then((before) => change(own, { before }), () => {});
  draw();
}
