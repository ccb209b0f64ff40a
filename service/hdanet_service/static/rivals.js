// The menu of what a result is held against: its original, or another result of the same file.
import { $, element } from "./dom.js";
import { offeredModels, withModel } from "./options.js";
import { traitsOf } from "./traits.js";
import { modelName } from "./words.js";

const menu = $("#rival");
/** What each of the menu's values stands for. */
let choices = new Map();
let shown = "";

const wordsOf = ({ record }) => traitsOf(record.options, record.job).map(({ words }) => words);

/** What tells a picture from another of the same file, or else its model. */
export function labelOf(picture, other) {
  const [own, others] = [wordsOf(picture), wordsOf(other)];
  return own.filter((words) => !others.includes(words)).join(" · ") || own[1];
}

export function rivalsOf(picture, pictures) {
  const isRival = ({ record, busy, state }) => record.source === picture.record.source && (busy || state === "succeeded");
  return pictures.filter((other) => other !== picture && other.state !== "removing" && isRival(other));
}

/** `chosen` is a rival, or null for the original. */
export function showRivals(picture, rivals, chosen) {
  const tried = [picture, ...rivals].map(({ record }) => record.job?.model ?? record.options.model);
  const untried = picture.hasOriginal ? offeredModels().filter((model) => !tried.includes(model)) : [];
  const entries = [
    ["", "The original", { rival: null }],
    ...rivals.map((rival) => [rival.record.id, `Result: ${labelOf(rival, picture)}`, { rival }]),
    ...untried.map((model) => [model, `Try ${modelName(model)}`, { options: withModel(picture.record.options, model) }]),
  ];
  choices = new Map(entries.map(([value, , choice]) => [value, choice]));
  // Writing the menu again would close it under the user's hand.
  const signature = JSON.stringify([chosen?.record.id, entries.map((entry) => entry.slice(0, 2))]);
  if (signature === shown) return;
  shown = signature;
  menu.replaceChildren(...entries.map(([value, text]) => element("option", { value, text })));
  menu.value = chosen?.record.id ?? "";
}

export function clearRivals() {
  [choices, shown] = [new Map(), ""];
  menu.replaceChildren();
}

/** The listener gets a `rival`, or the `options` with which to make one. */
export function onRivalChoice(listener) {
  menu.onchange = () => listener(choices.get(menu.value));
}
