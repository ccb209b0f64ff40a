// The API key. A tab has its own, or else the one that the device remembers.
import { randomId } from "./random.js";
import { recall, remember } from "./storage.js";

const AREAS = ["sessionStorage", "localStorage"];

// Forgetting starts a new era, and a key of an earlier one is void. That also reaches a tab that is asleep or closed.
const era = () => recall("localStorage", "era");

function storedIn(area) {
  const stored = recall(area, "key");
  // Release 0.2 stored the bare text.
  const key = typeof stored === "string" ? { secret: stored, era: null, inherited: true } : stored;
  if (key?.era === era()) return key;
  remember(area, "key", null);
  return null;
}

const stored = () => AREAS.map(storedIn).find(Boolean) ?? null;
let current = stored();
let notify;

function use(key, reason) {
  const changed = key?.secret !== current?.secret;
  current = key;
  if (changed) notify(reason);
}

export const currentKey = () => current?.secret ?? null;

/** Whether release 0.2 of the page left the key here. */
export const isInherited = () => Boolean(current?.inherited);

/** The listener hears why the key has changed: it was "given", "refused" or "forgotten". */
export function onKeyChange(listener) {
  notify = listener;
  const catchUp = () => {
    if (!current) use(stored(), "given");
    else if (current.era !== era()) use(stored(), "forgotten");
  };
  for (const type of ["storage", "pageshow", "visibilitychange"]) addEventListener(type, catchUp);
}

export function giveKey(secret, lasting) {
  const key = { secret, era: era() };
  remember(lasting ? "localStorage" : "sessionStorage", "key", key);
  use(key, "given");
}

/** For a key that the server refuses. Other keys stay. */
export function dropKey() {
  for (const area of AREAS) if (storedIn(area)?.secret === currentKey()) remember(area, "key", null);
  use(null, "refused");
}

/** Every key, in every tab. */
export function forgetKeys() {
  for (const area of AREAS) remember(area, "key", null);
  remember("localStorage", "era", randomId());
  use(null, "forgotten");
}
