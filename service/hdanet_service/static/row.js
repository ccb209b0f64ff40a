// A picture's line in the list.
import { $, onPress, setText, showProgress } from "./dom.js";
import { thumbnailOf } from "./previews.js";
import { showTraits } from "./traits.js";
import { stateOf } from "./words.js";

/** Decoding every original of a long list would hold up the storing of them, so a row waits until it is in sight. */
function whenInSight(row, act) {
  const observer = new IntersectionObserver((changes) => {
    if (!changes.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    act();
  });
  observer.observe(row);
}

/** `actions` has a function for open, download, retry, cancel and remove. */
export function rowOf(picture, actions) {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  const [bar, status, buttons] = [$("progress", row), $(".state", row), row.querySelectorAll("[data-does]")];
  const { path } = picture.record;
  const [folders, name] = Object.assign($(".name", row), { title: path }).children;
  [folders.textContent, name.textContent] = [path.slice(0, path.length - picture.name.length), picture.name];
  $(".open", row).onclick = actions.open;
  bar.setAttribute("aria-label", path);
  for (const button of buttons) {
    button.setAttribute("aria-label", `${button.title} ${path}`);
    onPress(button, actions[button.dataset.does]);
  }

  function draw() {
    const { state, busy, hasOriginal, download, record } = picture;
    const done = state === "succeeded";
    const cancel = busy && !["canceling", "removing"].includes(state);
    const offered = { download: done, retry: !busy && !done && hasOriginal, cancel, remove: !cancel && state !== "removing" };
    for (const button of buttons) button.hidden = !offered[button.dataset.does];
    row.dataset.state = state;
    showTraits($(".traits", row), record);
    setText(status, (done && download?.text) || stateOf(picture));
    status.classList.toggle("bad", done ? Boolean(download?.over) : ["failed", "expired"].includes(state));
    // A hundred animated bars would take the processor from the rows that are at work.
    bar.hidden = !["uploading", "processing"].includes(state);
    showProgress(bar, picture.progress);
  }

  picture.addEventListener("change", draw);
  draw();
  whenInSight(row, () => {
    let drawn = null;
    const drawThumbnail = async () => {
      const [preview] = picture.previews("before");
      if (drawn === "preview" || (drawn && !preview)) return;
      drawn = preview ? "preview" : "original";
      const load = () => (preview ? picture.result({ signal: AbortSignal.timeout(60_000) }, preview) : picture.original());
      const canvas = await thumbnailOf(load).catch(() => null);
      if (canvas) $(".thumbnail", row).replaceChildren(canvas);
    };
    picture.addEventListener("change", drawThumbnail);
    drawThumbnail();
  });
  return row;
}
