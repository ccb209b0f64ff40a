// One picture. Its record holds what the user wishes and what the server has confirmed, and nothing else lasts.
// The state follows from the record, and so does the next request: a reload or an outage only delays that.
import { hasEnded } from "./api.js";
import { sleep } from "./pacing.js";
import { explain, isLoss, Problem } from "./problems.js";
import { randomId } from "./random.js";

/**
 * @typedef {object} Record
 * @property {string} id
 * @property {number} order Its place in the list.
 * @property {string} path The file's name, after those of the folders that it was added with.
 * @property {string} source The same for all pictures that were made from one file.
 * @property {object} options As the API takes them.
 * @property {"enlarge" | "cancel" | "retry" | "remove"} wish
 * @property {string} token The upload's idempotency key.
 * @property {boolean} [doubt] An upload may have made a job. Only repeating it tells which.
 * @property {string} [fault] Why the upload failed.
 * @property {object} [job] As the server last gave it.
 * @property {string} [lost] The code with which the server said that the job or its result has gone.
 */

const AT_REST = ["succeeded", "failed", "canceled", "expired"];
let lastOrder = 0;

export function newRecord({ file, path, options, source, token = randomId() }) {
  source ??= `${path} ${file.size} ${file.lastModified}`;
  lastOrder = Math.max(lastOrder + 1, Date.now());
  return { id: randomId(), order: lastOrder, path, source, options, wish: "enlarge", token };
}

/** Fires "change". */
export class Picture extends EventTarget {
  /** Of the upload or the job, or null. */
  progress = null;
  /** The `Problem` that it is waiting out, or null. */
  delay = null;
  /** How its download is going: null, or a `text` and whether it is `over`. */
  download = null;
  /** Whether the shelf has a copy of the original. Until then, the user's own file stands in. */
  copied;
  shelved = Promise.resolve(true);
  #file;
  #record;
  #home;
  #stop = null;

  /** `home` has its key's `api` and `shelf`, and `onChange(picture, changes)`, which stores them. Null is its end. */
  constructor(home, { record, file = null, copied = false }) {
    super();
    [this.#home, this.#record, this.#file, this.copied] = [home, record, file, copied];
  }

  /** @returns {Record} */
  get record() {
    return this.#record;
  }

  get name() {
    return this.#record.path.split("/").at(-1);
  }

  get hasOriginal() {
    return this.copied || Boolean(this.#file);
  }

  /** One of `AT_REST`, a job's status, waiting, uploading, canceling or removing. */
  get state() {
    const { wish, job, lost, fault } = this.#record;
    if (wish === "remove") return "removing";
    if (wish === "retry") return "waiting";
    if (fault) return "failed";
    if (["failed", "canceled"].includes(job?.status)) return job.status;
    if (lost) return lost === "file_lost" ? "failed" : "expired";
    if (job?.status === "succeeded") return job.status;
    if (wish === "cancel") return job || this.#mustUpload ? "canceling" : "canceled";
    if (job) return job.status;
    if (!this.hasOriginal) return "failed";
    return this.progress === null ? "waiting" : "uploading";
  }

  get busy() {
    return !AT_REST.includes(this.state);
  }

  /** Why it has failed or expired. */
  get reason() {
    const { job, lost, fault } = this.#record;
    if (job) return explain(job.error ?? { code: lost });
    return fault ?? "The page was closed before this file was sent. Add it again.";
  }

  get #mustUpload() {
    const { wish, job, fault, doubt } = this.#record;
    return !job && !fault && this.hasOriginal && (wish === "enlarge" || Boolean(doubt));
  }

  /** Changes what is shown and not kept. */
  show(changes) {
    Object.assign(this, changes);
    this.dispatchEvent(new Event("change"));
  }

  #change(changes) {
    this.#record = { ...this.#record, ...changes };
    const stored = this.#home.onChange(this, changes);
    this.show();
    return stored;
  }

  #take(job, { signal }) {
    signal.throwIfAborted();
    const progress = (job.status === "processing" && job.progress) || null;
    Object.assign(this, { progress, delay: null });
    if (job.status !== this.#record.job?.status) this.#change({ job, doubt: false });
    else this.show();
  }

  /** Puts it on the shelf. `shelved` then promises whether that has worked. */
  shelve() {
    this.shelved = this.#home.shelf.add(this.#record, this.#file).then((kept) => {
      if (kept && this.#file) [this.#file, this.copied] = [null, true];
      return kept;
    });
  }

  async original() {
    if (this.#file) return this.#file;
    const bytes = await this.#home.shelf.copyOf(this.#record.id);
    if (bytes) return new File([bytes], this.name);
    this.show({ copied: false });
    throw new Problem({ code: "unreadable" });
  }

  /** The server's copies of a side, "before" or "after", page by page. There are none if any browser can show the file. */
  previews(side) {
    return this.state === "succeeded" ? (this.#record.job.previews ?? []).filter((preview) => preview.side === side) : [];
  }

  /** The result, or else one of `previews`. */
  async result(hooks, preview) {
    const { id } = this.#record.job;
    try {
      return await (preview ? this.#home.api.preview(id, preview, hooks) : this.#home.api.result(id, hooks));
    } catch (error) {
      if (isLoss(error) && id === this.#record.job?.id) this.#change({ lost: error.code });
      throw error;
    }
  }

  cancel() {
    this.#wish({ wish: "cancel" });
  }

  /** With its own options. Without a job it keeps its token, since the upload may have made one. */
  retry() {
    this.#wish(this.#record.job ? { wish: "retry", token: randomId() } : { wish: "enlarge", fault: null });
  }

  /** It stays, as "removing", until the server has deleted its job. */
  remove() {
    this.#wish({ wish: "remove", fault: null });
  }

  #wish(changes) {
    const arriving = this.#mustUpload && this.#record.doubt;
    this.#change(changes);
    if (!arriving) this.start();
  }

  /** Takes over what another tab has changed, and stored. */
  adopt(changes) {
    this.#record = { ...this.#record, ...changes };
    if (Object.keys(changes).join() !== "doubt" || !this.#mustUpload) this.start();
  }

  stop() {
    this.#stop?.abort();
  }

  /** Drops the request under way, and takes the steps that the record calls for until there are none. */
  async start() {
    this.stop();
    const { signal } = (this.#stop = new AbortController());
    const hooks = { signal, onDelay: (delay) => this.show({ delay, progress: null }) };
    this.show({ progress: null, delay: null });
    for (let step; !signal.aborted && (step = this.#nextStep()); ) {
      try {
        await step.call(this, hooks);
      } catch (error) {
        if (!signal.aborted) await this.#meet(error, hooks);
      }
    }
  }

  #nextStep() {
    const { wish, job, lost } = this.#record;
    const onServer = job && lost !== "job_not_found";
    if (this.#mustUpload) return this.#upload;
    if (wish === "remove") return onServer ? this.#deleteJob : this.#vanish;
    if (wish === "retry") return onServer ? this.#deleteJob : this.#startAfresh;
    if (!job || lost) return null;
    if (hasEnded(job)) return this.#awaitExpiry;
    return wish === "cancel" ? this.#cancelJob : this.#follow;
  }

  /** Only an upload can fail for good. Whatever keeps a job from being followed or deleted leaves it on the server. */
  async #meet(error, { signal, onDelay }) {
    Object.assign(this, { progress: null, delay: null });
    if (!this.#record.job) return this.#change({ fault: error.message });
    if (isLoss(error)) return this.#change({ lost: error.code });
    onDelay(error);
    await sleep(10, signal).catch(() => {});
  }

  async #upload(hooks) {
    const onDoubt = (doubt) => {
      const stored = doubt !== Boolean(this.#record.doubt) && this.#change({ doubt });
      if (!this.#mustUpload) this.start();
      return stored;
    };
    const onProgress = (progress) => hooks.signal.aborted || this.show({ progress, delay: null });
    // The copy comes first: after a reload, only that can repeat an upload whose answer was lost.
    const loadFile = () => this.shelved.then(() => this.original());
    const job = await this.#home.api.submit(loadFile, this.#record, { ...hooks, onDoubt, onProgress });
    this.#take(job, hooks);
  }

  async #follow(hooks) {
    for await (const job of this.#home.api.follow(this.#record.job.id, hooks)) this.#take(job, hooks);
  }

  async #cancelJob(hooks) {
    this.#take(await this.#home.api.cancel(this.#record.job.id, hooks), hooks);
  }

  async #deleteJob(hooks) {
    await this.#home.api.remove(this.#record.job.id, hooks);
    this.delay = null;
    this.#change({ lost: "job_not_found" });
  }

  /** This device's clock may be wrong, so it only says when to ask. Timers stand still while the device sleeps. */
  async #awaitExpiry({ signal }) {
    const { id, expires_at } = this.#record.job;
    const left = (Date.parse(expires_at) - Date.now()) / 1000;
    if (left <= 0) await this.#home.api.job(id, { signal });
    await sleep(Math.min(Math.abs(left) + 1, 60), signal);
  }

  #startAfresh() {
    this.download = null;
    this.#change({ wish: "enlarge", job: null, lost: null });
  }

  #vanish() {
    this.stop();
    this.#home.onChange(this, null);
  }
}
