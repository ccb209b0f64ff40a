// The dialog that asks for a key, and closes once the server has accepted one.
import { Api } from "./api.js";
import { $ } from "./dom.js";
import { giveKey } from "./key.js";

const dialog = $("#key-dialog");
const [form, reason] = [$("form", dialog), $("#key-reason")];
let checking = null;

export function askForKey(why = "Whoever runs the server can give you one.") {
  if (dialog.open) return;
  reason.textContent = why;
  dialog.showModal();
}

export const stopAsking = () => dialog.close();

form.onsubmit = async (event) => {
  event.preventDefault();
  const secret = $("#key").value.trim();
  checking?.abort();
  const { signal } = (checking = new AbortController());
  reason.textContent = "Checking…";
  try {
    await new Api(secret).models(signal);
    giveKey(secret, $("#keep-key").checked);
  } catch ({ code, message }) {
    if (signal.aborted) return;
    reason.textContent = code === "unauthorized" ? "That key was not accepted. Check it, and try again." : message;
    $("#key").select();
  }
};
$("#no-key").onclick = stopAsking;
dialog.onclose = () => {
  checking?.abort();
  form.reset();
};
