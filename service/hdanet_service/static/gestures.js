// Mouse, fingers and keys on the stage, its tools and the divider.
import { fit, pan, step, zoom, zoomTo } from "./camera.js";
import { $, clamp } from "./dom.js";

const [frame, stage, divider] = [$("#frame"), $("#stage"), $("#divider")];
const pointOf = ({ clientX, clientY }) => ({ x: clientX, y: clientY });

function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}

const pointers = new Map();

function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
}

stage.onpointerdown = (event) => {
  if (event.button) return;
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointOf(event));
};
stage.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, pointOf(event));
  const after = grip();
  if (before.spread) zoomTo((zoom() * after.spread) / before.spread, before);
  pan(after.x - before.x, after.y - before.y);
};
stage.onpointerup = stage.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
stage.ondblclick = (event) => {
  const before = zoom();
  fit();
  if (before === zoom()) zoomTo(before < 1 ? 1 : before * 2, pointOf(event));
};
frame.addEventListener("wheel", (event) => {
  event.preventDefault();
  // A pinch on a trackpad comes as small turns of the wheel with Ctrl.
  const turn = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
  zoomTo(zoom() * 2 ** clamp(-turn / 300, -0.5, 0.5), pointOf(event));
}, { passive: false });

const [zoomIn, zoomOut, real] = [() => step(1), () => step(-1), () => zoomTo(1)];
onKeys(frame, {
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  0: fit,
  1: real,
  ArrowLeft: () => pan(60, 0),
  ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60),
  ArrowDown: () => pan(0, -60),
});
$("#zoom-in").onclick = zoomIn;
$("#zoom-out").onclick = zoomOut;
$("#fit").onclick = fit;
$("#real").onclick = real;
$("#full").hidden = !document.fullscreenEnabled;
$("#full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : frame.requestFullscreen());

let split;

function setSplit(percent) {
  split = clamp(percent, 0, 100);
  frame.style.setProperty("--split", `${split}%`);
  divider.setAttribute("aria-valuenow", Math.round(split));
}

divider.onpointerdown = ({ pointerId }) => divider.setPointerCapture(pointerId);
divider.onpointermove = ({ pointerId, clientX }) => {
  const { x, width } = stage.getBoundingClientRect();
  if (divider.hasPointerCapture(pointerId)) setSplit((100 * (clientX - x)) / width);
};
const [left, right] = [() => setSplit(split - 2), () => setSplit(split + 2)];
onKeys(divider, {
  ArrowLeft: left,
  ArrowDown: left,
  ArrowRight: right,
  ArrowUp: right,
  Home: () => setSplit(0),
  End: () => setSplit(100),
});
setSplit(50);
