// One key's pictures as the browser keeps them: a record for each, and a copy of its original, to make it again
// with. Where the browser forbids storage or has no room, nothing is kept, and the page works on.
import { openDatabase, transact } from "./database.js";
import { limiter } from "./pacing.js";
import { sealOf } from "./seal.js";

/** A copy is held in memory whole, for a moment. Several at once let reading, encrypting and writing overlap. */
const [MOST_COPIED_BYTES, COPIES_AT_ONCE] = [250e6, 4];
/** How long a copy outlasts its result, so that an expired picture can be made again. */
const GRACE_MS = 7 * 24 * 3600e3;

const copyEnds = ({ job }) => Math.max(Date.parse(job?.expires_at) || 0, Date.now()) + GRACE_MS;

/** Deletes the copies that are past their time, whoever's they are. */
async function sweep(database) {
  const [stored] = await transact(database, "readonly", (entries) => [entries.getAll()]);
  const old = stored.filter(({ until }) => until < Date.now());
  if (old.length) await transact(database, "readwrite", (_, files) => old.map(({ id }) => files.delete(id)));
}

const shared = openDatabase("hdanet shelf").then(
  (database) => sweep(database).then(() => database, () => database),
  () => null,
);

export class Shelf {
  #opened;
  #unwritten = new Map();
  #tasks = 0;
  #writes = limiter(1);
  #copies = limiter(COPIES_AT_ONCE);

  /** It reads and keeps pictures only once `permission` has come true. */
  constructor(key, permission) {
    const open = async () => (await permission) && (await shared) && { database: await shared, seal: await sealOf(key) };
    this.#opened = open().catch(() => null);
  }

  async #use(act) {
    const opened = await this.#opened;
    return opened ? act(opened).catch(() => null) : null;
  }

  /** Gives `{record, copied}` for each of this key's pictures, oldest first; or only for the one with this id. */
  async load(id) {
    const read = async ({ database, seal }) => {
      const [stored, copies] = await transact(database, "readonly", (entries, files) => [entries.getAll(id), files.getAllKeys(id)]);
      const opened = await Promise.all(stored.map(({ box }) => seal.open(box)));
      const records = opened.filter(Boolean).map((bytes) => JSON.parse(new TextDecoder().decode(bytes)));
      records.sort((a, b) => a.order - b.order);
      return records.map((record) => ({ record, copied: copies.includes(record.id) }));
    };
    return (await this.#use(read)) ?? [];
  }

  /** With null for a record, it deletes the picture. Changes that come together are written in one transaction. */
  save(id, record) {
    this.#unwritten.set(id, record);
    return this.#queue(this.#writes, (opened) => this.#write(opened));
  }

  get writing() {
    return this.#tasks > 0;
  }

  #queue(lane, act) {
    this.#tasks++;
    return lane(() => this.#use(act)).finally(() => this.#tasks--);
  }

  async #write({ database, seal }) {
    const changes = [...this.#unwritten];
    this.#unwritten.clear();
    if (!changes.length) return;
    const boxOf = (record) => record && seal.close(new TextEncoder().encode(JSON.stringify(record)));
    const boxes = await Promise.all(changes.map(([, record]) => boxOf(record)));
    await transact(database, "readwrite", (entries, files) => {
      changes.forEach(([id, record], index) => {
        if (record) entries.put({ id, until: copyEnds(record), box: boxes[index] }, id);
        else for (const store of [entries, files]) store.delete(id);
      });
    });
  }

  /** Stores a new picture. Gives whether that is now safe here, with its file if it has one. */
  async add(record, file) {
    const { id } = record;
    await this.save(id, record);
    const copy = async ({ database, seal }) => {
      if (file?.size > MOST_COPIED_BYTES) return false;
      // The bytes, since a browser may store a File as no more than its place on the disk.
      const box = file && (await seal.close(await file.arrayBuffer()));
      const [kept] = await transact(database, "readwrite", (entries, files) => {
        const count = entries.count(id); // It may have been removed meanwhile.
        count.onsuccess = () => count.result && box && files.put(box, id);
        return [count];
      });
      return kept;
    };
    return Boolean(await this.#queue(this.#copies, copy));
  }

  /** The bytes of a picture's original, or null. */
  copyOf(id) {
    return this.#use(async ({ database, seal }) => {
      const [box] = await transact(database, "readonly", (_, files) => [files.get(id)]);
      return box ? seal.open(box) : null;
    });
  }
}
