// IndexedDB with promises. A database has two stores, so that a change to an entry does not write its file again.

const STORES = ["entries", "files"];

/** Gateways under different paths of one host have a database each. With `create` off, a missing one is an error. */
export function openDatabase(name, { create = true } = {}) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(`${name} ${new URL(".", location)}`);
    opening.onupgradeneeded = () =>
      create ? STORES.forEach((store) => opening.result.createObjectStore(store)) : opening.transaction.abort();
    opening.onsuccess = () => {
      opening.result.onversionchange = () => opening.result.close();
      resolve(opening.result);
    };
    opening.onerror = (event) => {
      event.preventDefault(); // Or Firefox reports it as uncaught.
      reject(opening.error);
    };
  });
}

/** Runs `act(entries, files)` as one transaction. Gives the results of the requests that it returns in an array. */
export async function transact(database, mode, act) {
  const transaction = database.transaction(STORES, mode);
  const requests = act(...STORES.map((name) => transaction.objectStore(name))) ?? [];
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  return requests.map(({ result }) => result);
}
