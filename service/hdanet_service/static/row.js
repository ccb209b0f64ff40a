// A picture's line in the list.
import { $, showProgress } from "./dom.js";
import { thumbnailOf } from "./previews.js";
import { stateOf } from "./words.js";

/** `actions` has a function for open, download, retry, cancel and remove. */
export function rowOf(picture, actions) {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  const [open, bar, buttons] = [$(".open", row), $("progress", row), row.querySelectorAll("[data-does]")];
  Object.assign($(".name", row), { textContent: picture.name, title: picture.name });
  open.onclick = actions.open;
  bar.setAttribute("aria-label", picture.name);
  for (const button of buttons) {
    button.setAttribute("aria-label", `${button.title} ${picture.name}`);
    // Remove takes the place of Cancel, and of the row above: the second half of a double click must not hit it.
    button.onclick = ({ detail }) => detail > 1 || actions[button.dataset.does]();
  }

  function draw() {
    const { state, busy, file } = picture;
    const download = state === "succeeded";
    const offered = { download, retry: !busy && !download && file, cancel: busy, remove: !busy };
    for (const button of buttons) {
      const hide = !offered[button.dataset.does];
      if (hide && button === document.activeElement) open.focus();
      button.hidden = hide;
    }
    row.dataset.state = state;
    $(".state", row).textContent = stateOf(picture);
    bar.hidden = !busy;
    showProgress(bar, picture.progress);
  }

  picture.addEventListener("change", draw);
  draw();
  if (picture.file) thumbnailOf(picture.file).then((canvas) => canvas && $(".thumbnail", row).replaceChildren(canvas));
  return row;
}
