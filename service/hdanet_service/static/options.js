// The options form, which keeps its choices for the next visit.
import { models } from "./api.js";
import { $, element } from "./dom.js";
import { recall, remember } from "./storage.js";

const form = $("#options");

const fields = () => Object.fromEntries(new FormData(form));

/** As the API takes them. */
export function currentOptions() {
  const { factor, ...options } = fields();
  return options.scale === "other" ? { ...options, scale: factor } : options;
}

function refresh() {
  form.elements.output_quality.disabled = ["png", "tiff", "gif", "tga"].includes(form.elements.output_format.value);
  const { model, strength, scale } = form.elements;
  $("#size").disabled = $("#size").hidden = scale.value !== "other";
  strength.disabled = $("#strength-field").hidden = model.value !== "restore";
  $("#strength-shown").textContent = strength.value;
}

function offer({ id, suits = "" }) {
  const menu = form.elements.model;
  if (![...menu.options].some(({ value }) => value === id)) menu.add(element("option", { value: id, text: id, title: suits }));
}

const offerTheServers = async () => (await models()).forEach(offer);

const remembered = recall("localStorage", "options") ?? {};
if (remembered.model) offer({ id: remembered.model });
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
// Workers come and go, and a key may have been given meanwhile.
$("details", form).ontoggle = ({ target }) => target.open && offerTheServers();
$("#key-dialog").addEventListener("close", offerTheServers);
// A scale and a size take each other's place.
$("#size").oninput = ({ target }) => {
  for (const name of target.name === "factor" ? ["width", "height"] : ["factor"]) form.elements[name].value = "";
};
