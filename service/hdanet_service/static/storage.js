// What outlasts a reload. Where the browser forbids storage or has no room, the page works on without it.

export function recall(area, name) {
  try {
    return JSON.parse(window[area].getItem(`hdanet.${name}`));
  } catch {
    return null;
  }
}

export function remember(area, name, value) {
  try {
    if (value === null) window[area].removeItem(`hdanet.${name}`);
    else window[area].setItem(`hdanet.${name}`, JSON.stringify(value));
  } catch {}
}

// The server keeps no originals, so the comparison needs a copy here. The files have a store of their own,
// so that a change to an entry does not write its file again.
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open(`hdanet ${new URL(".", location)}`);
  opening.onupgradeneeded = () => ["entries", "files"].forEach((name) => opening.result.createObjectStore(name));
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
});

async function inStore(name, mode, act) {
  try {
    const transaction = (await database).transaction(name, mode);
    const request = act(transaction.objectStore(name));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
    return request.result;
  } catch {
    return undefined;
  }
}

export const saveEntry = (entry) => inStore("entries", "readwrite", (store) => store.put(entry, entry.id));

export const saveFile = (id, file) => inStore("files", "readwrite", (store) => store.put(file, id));

export const forget = (id) =>
  Promise.all(["entries", "files"].map((name) => inStore(name, "readwrite", (store) => store.delete(id))));

/** The entries with their files, oldest first. Those whose jobs have expired are forgotten. */
export async function savedEntries() {
  const entries = [];
  for (const entry of (await inStore("entries", "readonly", (store) => store.getAll())) ?? []) {
    if (Date.parse(entry.job?.expires_at) < Date.now()) forget(entry.id);
    else entries.push({ ...entry, file: await inStore("files", "readonly", (store) => store.get(entry.id)) });
  }
  return entries.sort((a, b) => a.order - b.order);
}
