// All that belongs to one key, or to no key: its pictures, its shelf and its requests. Another key gets a new one.
import { Api } from "./api.js";
import { migrate } from "./migration.js";
import { newRecord, Picture } from "./picture.js";
import { Shelf } from "./shelf.js";

/** Fires "add" and "remove" with a picture as `detail`, and "refusal" when the server wants another key. */
export class Collection extends EventTarget {
  #pictures = new Map();
  #added = new WeakSet();
  #removed = new Set();
  #stop = new AbortController();
  #tabs = new BroadcastChannel("hdanet");
  #home;
  #admitted;
  signal = this.#stop.signal;

  constructor(key) {
    super();
    this.api = new Api(key, () => this.#fire("refusal"));
    this.#admitted = this.api.admits(this.signal).catch(() => false);
    // On a server with keys, what is added before one is given must not be kept for the next visitor to see.
    const shelf = new Shelf(key, key ? true : this.#admitted);
    this.#home = { api: this.api, shelf, onChange: (picture, changes) => this.#store(picture, changes) };
    this.#tabs.onmessage = ({ data }) => this.#hear(data);
  }

  /** In the order in which they were added. */
  get pictures() {
    return [...this.#pictures.values()].sort((a, b) => a.record.order - b.record.order);
  }

  /** Whether closing the page now would lose a change, or a file that is neither on the server nor stored here. */
  get unsaved() {
    return this.#home.shelf.writing || this.pictures.some(({ record, copied, busy }) => busy && !record.job && !copied);
  }

  /** Brings back the pictures of earlier visits. `lastUser` is as in `migrate`. */
  async restore({ lastUser }) {
    for (const stored of await this.#home.shelf.load()) this.#enter(stored, { isNew: false });
    if (!(await this.#admitted)) return;
    const owns = (id) => this.api.owns(id, { signal: this.signal });
    const adopt = (record, file) => this.#enter({ record, file }).shelved;
    // What has not moved is tried again at the next visit.
    await migrate({ owns, adopt, lastUser }).catch(() => {});
  }

  /** Each request has a `file`, its `path`, the `options`, and for a file that was added before, its `source`. */
  add(requests) {
    // A row that asked for its file to be added again gives way to it.
    const paths = new Set(requests.map(({ path }) => path));
    for (const old of this.pictures) if (!old.hasOriginal && !old.record.job && paths.has(old.record.path)) old.remove();
    const pictures = requests.map((request) => this.#enter({ record: newRecord(request), file: request.file }));
    for (const picture of pictures) this.#added.add(picture);
    return pictures;
  }

  /** Takes out the pictures of this visit that still wait to be sent. Gives them as requests for `add`. */
  async takeWaiting() {
    const requests = [];
    const waits = ({ record, busy }) => busy && !record.job && record.wish === "enlarge";
    for (const picture of this.pictures.filter((picture) => this.#added.has(picture) && waits(picture))) {
      const file = await picture.original().catch(() => null);
      if (!file) continue;
      requests.push({ ...picture.record, file });
      this.#home.shelf.save(picture.record.id, null);
    }
    return requests;
  }

  /** Ends its requests. What they were for stays on the shelf, for the key's next visit. */
  close() {
    this.#stop.abort();
    this.#tabs.close();
    for (const picture of this.#pictures.values()) picture.stop();
  }

  #fire(type, detail) {
    if (!this.signal.aborted) this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** Another tab has made `changes`, null for a removal, or has `shelved` a picture that has a job. */
  async #hear({ id, changes, shelved }) {
    const picture = this.#pictures.get(id);
    if (shelved) {
      const [stored] = picture ? [] : await this.#home.shelf.load(id); // Nothing, if it is another key's.
      if (stored && !this.#removed.has(id)) this.#enter(stored, { isNew: false });
    } else if (changes) {
      picture?.adopt(changes);
    } else {
      this.#removed.add(id);
      if (picture) this.#drop(picture);
    }
  }

  #enter(parts, { isNew = true } = {}) {
    const picture = new Picture(this.#home, parts);
    if (isNew) picture.shelve();
    if (this.signal.aborted || this.#pictures.has(parts.record.id)) return picture;
    this.#pictures.set(parts.record.id, picture);
    this.#fire("add", picture);
    picture.start();
    return picture;
  }

  #drop(picture) {
    picture.stop();
    this.#pictures.delete(picture.record.id);
    this.#fire("remove", picture);
  }

  async #store(picture, changes) {
    const { id } = picture.record;
    if (this.signal.aborted || !this.#pictures.has(id)) return;
    this.#tabs.postMessage({ id, changes });
    if (!changes) this.#drop(picture);
    await this.#home.shelf.save(id, changes && picture.record);
    if (changes?.job && !this.signal.aborted) this.#tabs.postMessage({ id, shelved: true });
  }
}
