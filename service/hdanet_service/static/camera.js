// Which part of the picture the stage shows. Lengths are in the screen's own pixels,
// so that at a zoom of 1 one pixel of the result lies on one of the screen.
import { $, clamp } from "./dom.js";

const MOST_ZOOM = 32;
const [frame, stage] = [$("#frame"), $("#stage")];
let size = { width: 1, height: 1 };
/** null fits the picture to the stage, whatever size that takes. */
let chosenZoom = null;
/** The point of the picture that lies in the middle of the stage. */
let centre = { x: 0, y: 0 };

function room() {
  const { width, height } = stage.getBoundingClientRect();
  return { width: width * devicePixelRatio, height: height * devicePixelRatio };
}

const fitting = () => Math.min(room().width / size.width, room().height / size.height, Math.ceil(devicePixelRatio));
export const zoom = () => chosenZoom ?? fitting();

function draw() {
  const scale = zoom();
  if (!scale) return; // The stage is hidden.
  const set = (name, pixels) => frame.style.setProperty(`--${name}`, `${Math.round(pixels) / devicePixelRatio}px`);
  for (const [axis, side] of [["x", "width"], ["y", "height"]]) {
    const half = Math.min(room()[side] / scale, size[side]) / 2;
    centre[axis] = clamp(centre[axis], half, size[side] - half);
    set(axis, room()[side] / 2 - centre[axis] * scale);
    set(side, Math.max(size[side] * scale, 1));
  }
  frame.classList.toggle("magnified", scale >= 2 || scale === 1);
  frame.classList.toggle("whole", scale <= Math.min(room().width / size.width, room().height / size.height));
  $("#zoom").textContent = `${Math.max(Math.round(scale * 100), 1)}%`;
}

export function fit() {
  chosenZoom = null;
  draw();
}

/** A picture of the size of the last keeps the view, so that two results can be held against each other. */
export function setSize({ width, height }) {
  if (width === size.width && height === size.height) return;
  size = { width, height };
  centre = { x: width / 2, y: height / 2 };
  fit();
}

/** Moves the picture by CSS pixels. */
export function pan(x, y) {
  centre = { x: centre.x - (x * devicePixelRatio) / zoom(), y: centre.y - (y * devicePixelRatio) / zoom() };
  draw();
}

/** What lies under `point`, in the window's coordinates, stays there. */
export function zoomTo(wanted, point) {
  const before = zoom();
  chosenZoom = clamp(wanted, Math.min(fitting(), 1), MOST_ZOOM);
  if (point) {
    const { x, y, width, height } = stage.getBoundingClientRect();
    const shift = devicePixelRatio * (1 / before - 1 / chosenZoom);
    centre = { x: centre.x + (point.x - x - width / 2) * shift, y: centre.y + (point.y - y - height / 2) * shift };
  }
  draw();
}

/** To the next power of two, up for 1 and down for -1: at those, all pixels come out the same size. */
export const step = (direction) => zoomTo(2 ** (direction * (Math.floor(direction * Math.log2(zoom()) + 0.01) + 1)));

new ResizeObserver(draw).observe(stage);
(function watchDensity() {
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchDensity, { once: true });
  draw();
})();
