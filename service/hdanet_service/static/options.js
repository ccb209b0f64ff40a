// The options form, which keeps its choices for the next visit.
import { $ } from "./dom.js";
import { recall, remember } from "./storage.js";

const form = $("#options");

/** As the API takes them. */
export const currentOptions = () => Object.fromEntries(new FormData(form));

function refresh() {
  form.elements.output_quality.disabled = ["png", "tiff", "gif"].includes(form.elements.output_format.value);
}

for (const [name, value] of Object.entries(recall("localStorage", "options") ?? {})) {
  if (form.elements[name]) form.elements[name].value = value;
}
refresh();
// A choice that was made on an earlier visit must not act unseen.
const { model, output_quality, metadata } = currentOptions();
$("details", form).open = model !== "auto" || metadata !== "safe" || Boolean(output_quality);

form.addEventListener("change", () => {
  refresh();
  if (form.reportValidity()) remember("localStorage", "options", currentOptions());
});
form.onsubmit = (event) => event.preventDefault();
