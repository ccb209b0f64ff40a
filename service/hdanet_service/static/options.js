// The options form, which keeps its choices for the next visit.
import { $, element } from "./dom.js";
import { recall, remember } from "./storage.js";

const form = $("#options");

const fields = () => Object.fromEntries(new FormData(form));

/** As the API takes them. */
export function currentOptions() {
  const { factor, ...options } = fields();
  return options.scale === "other" ? { ...options, scale: factor } : options;
}

/** `strength` belongs to one model, and is whole unless given. */
export function withModel({ strength, ...options }, model) {
  return { ...options, model, ...(model === "restore" && { strength: strength ?? "1" }) };
}

export function sameOptions(a, b) {
  return Object.keys({ ...a, ...b }).every((name) => (a[name] ?? "") === (b[name] ?? ""));
}

/** The ids of the models that can be asked for by name. */
export const offeredModels = () => [...form.elements.model.options].map(({ value }) => value).filter((id) => id !== "auto");

export function offerModel({ id, suits = "" }) {
  if (id !== "auto" && !offeredModels().includes(id)) {
    form.elements.model.add(element("option", { value: id, text: id, title: suits, className: "own" }));
  }
}

/** So that the next user does not get the last one's, which may keep the location. */
export function resetOptions() {
  remember("localStorage", "options", null);
  for (const option of form.querySelectorAll(".own")) option.remove();
  form.reset();
  refresh();
}

function refresh() {
  form.elements.output_quality.disabled = ["png", "tiff", "gif", "tga"].includes(form.elements.output_format.value);
  const { model, strength, scale } = form.elements;
  $("#size").disabled = $("#size").hidden = scale.value !== "other";
  strength.disabled = model.value !== "restore";
  $("#strength-shown").textContent = strength.disabled ? "(for Restore)" : strength.value;
}

const remembered = recall("localStorage", "options") ?? {};
if (remembered.model) offerModel({ id: remembered.model });
for (const [name, value] of Object.entries(remembered)) {
  if (form.elements[name]) form.elements[name].value = value;
}
refresh();
// A choice that was made on an earlier visit must not act unseen.
const changed = (field) => !field.disabled && (field.options ? field.selectedIndex > 0 : field.value !== field.defaultValue);
$("details", form).open = [...$("details", form).querySelectorAll("input, select")].some(changed);

form.addEventListener("change", () => {
  refresh();
  if (form.reportValidity()) remember("localStorage", "options", fields());
});
form.onsubmit = (event) => event.preventDefault();
form.elements.strength.oninput = refresh;
// A scale and a size take each other's place.
$("#size").oninput = ({ target }) => {
  for (const name of target.name === "factor" ? ["width", "height"] : ["factor"]) form.elements[name].value = "";
};
