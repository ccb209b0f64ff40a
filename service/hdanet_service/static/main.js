// Joins the parts. The page shows one key's collection at a time, and a change of key replaces it whole.
import { Collection } from "./collection.js";
import { $ } from "./dom.js";
import "./focus.js";
import { watchHealth } from "./health.js";
import { onFiles } from "./intake.js";
import { askForKey, stopAsking } from "./key-dialog.js";
import { currentKey, dropKey, forgetKeys, isInherited, onKeyChange } from "./key.js";
import { add, showCollection } from "./list.js";
import { currentOptions, offerModel, resetOptions } from "./options.js";
import { clearSkipped, reportSkipped } from "./skipped.js";
import { redraw } from "./viewer.js";
import { counted } from "./words.js";

let collection;

async function offerModels() {
  (await collection.api.models(collection.signal).catch(() => [])).forEach(offerModel);
  redraw();
}

function onRefusal() {
  if (currentKey()) return dropKey();
  $("#locked").hidden = false;
  if (collection.pictures.length) askForKey();
}

function open() {
  const key = currentKey();
  collection = new Collection(key);
  collection.addEventListener("refusal", onRefusal);
  showCollection(collection);
  $("#locked").hidden = true;
  $("#forget-key").hidden = !key;
  collection.restore({ lastUser: !key || isInherited() });
  offerModels();
}

onKeyChange(async (reason) => {
  const last = collection;
  last.close();
  open();
  if (reason === "refused") askForKey("The server no longer accepts your key.");
  else stopAsking();
  if (reason === "forgotten") {
    clearSkipped();
    resetOptions();
  } else {
    const [next, waiting] = [collection, await last.takeWaiting()];
    if (next === collection) add(waiting);
  }
});

onFiles(async (finding) => {
  const [key, options] = [currentKey(), currentOptions()];
  const found = await finding;
  if (key && key !== currentKey()) return; // Its user has left meanwhile.
  reportSkipped(found.filter(({ reason }) => reason));
  add(found.filter(({ reason }) => !reason).map((one) => ({ ...one, options })));
  if (collection.api.refused) askForKey();
});

$("#enter-key").onclick = () => askForKey();
$("#forget-key").onclick = () => {
  const waiting = collection.pictures.filter(({ state }) => state === "removing").length;
  const warning = `The server has not yet removed ${counted(waiting, "picture")}. Without the key, that waits until you enter it again.`;
  if (!waiting || confirm(`${warning} Forget it anyway?`)) forgetKeys();
};
// Workers come and go.
$("#model").onfocus = offerModels;
addEventListener("beforeunload", (event) => collection.unsaved && event.preventDefault());

open();
watchHealth(() => collection.pictures.some(({ busy }) => busy));
