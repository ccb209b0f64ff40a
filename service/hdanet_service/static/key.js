// The API key, and the dialog that asks for it.
import { $ } from "./dom.js";
import { recall, remember } from "./storage.js";

const dialog = $("#key-dialog");
let question = null;
let declined = false;
export let key = recall("sessionStorage", "key") ?? recall("localStorage", "key");

function setKey(value, lasting) {
  key = value;
  remember("sessionStorage", "key", value);
  remember("localStorage", "key", lasting ? value : null);
  $("#forget-key").hidden = !key;
}

/** Whether there is now another key than the one that was refused. All requests share one question. */
export async function replaceKey(refused) {
  if (key !== refused) return true;
  if (declined) return false;
  question ??= new Promise((resolve) => {
    $("#key-reason").textContent = refused
      ? "That key was not accepted. Check it, and try again."
      : "Whoever runs the server can give you one.";
    setKey(null);
    $("#key").value = "";
    dialog.onclose = () => {
      [question, declined] = [null, !key];
      resolve();
    };
    dialog.showModal();
  });
  await question;
  return !declined;
}

// After "Not now", the files that wait do not each ask again. The user's next step may.
for (const type of ["click", "drop", "paste", "change"]) addEventListener(type, () => (declined = false), true);

$("form", dialog).onsubmit = (event) => {
  event.preventDefault();
  setKey($("#key").value.trim(), $("#keep-key").checked);
  dialog.close();
};
$("#no-key").onclick = () => dialog.close();
$("#forget-key").onclick = () => setKey(null);
$("#forget-key").hidden = !key;
