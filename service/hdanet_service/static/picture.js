// One picture's way from a file to a result.
import * as api from "./api.js";
import { element } from "./dom.js";
import { forget, saveEntry, saveFile } from "./storage.js";

// crypto.randomUUID is missing on plain HTTP.
const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const isGone = (error) => ["job_not_found", "file_lost"].includes(error.code);
let lastOrder = 0;

/** Fires "change". `state` is waiting, uploading, or a job's status. */
export class Picture extends EventTarget {
  state = "waiting";
  progress = null;
  /** What went wrong, or what it is waiting for. */
  message = null;
  #stop = null;
  #run = null;
  #removed = false;

  /** Takes a saved entry. The file is missing if the browser had no room for it. */
  constructor({ id, order, name, options, token, job, file, downloaded }) {
    super();
    Object.assign(this, { id, order, name, options, token, job, file, downloaded });
  }

  static of(file, options) {
    lastOrder = Math.max(lastOrder + 1, Date.now());
    return new Picture({ id: randomId(), order: lastOrder, name: file.name, options, token: randomId(), file });
  }

  get busy() {
    return !["succeeded", "failed", "canceled"].includes(this.state);
  }

  #update(changes) {
    Object.assign(this, changes);
    this.dispatchEvent(new Event("change"));
  }

  #save() {
    const { id, order, name, options, token, job, downloaded } = this;
    // A reload brings back what is under way and what has succeeded.
    if (this.#removed || ["failed", "canceled"].includes(this.state)) forget(id);
    else saveEntry({ id, order, name, options, token, job, downloaded });
  }

  #take(job) {
    const news = job.status !== this.job?.status;
    const progress = (job.status === "processing" && job.progress) || null;
    this.#update({ job, state: job.status, progress, message: job.error?.detail });
    if (news) this.#save();
  }

  /** Uploads the file unless it has a job, and follows the job to its end. */
  start() {
    this.#run = this.#work();
  }

  async #work() {
    const { signal } = (this.#stop = new AbortController());
    const onDelay = (message) => this.#update({ message });
    try {
      if (this.job) this.#take(this.job);
      else await this.#upload({ signal, onDelay });
      if (!api.hasEnded(this.job)) {
        for await (const job of api.follow(this.job.id, { signal, onDelay })) this.#take(job);
      }
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  async #upload(hooks) {
    if (!this.file) throw new Error("The page was closed before the upload ended. Add the file again.");
    this.#update({ state: "waiting", progress: null, message: null });
    this.#save();
    saveFile(this.id, this.file);
    const onProgress = (progress) => hooks.signal.aborted || this.#update({ state: "uploading", progress });
    this.#take(await api.submit(this.file, this.options, this.token, { ...hooks, onProgress }));
  }

  #fail(error) {
    if (isGone(error)) Object.assign(this, { job: null, token: randomId() });
    if (!this.job) forget(this.id);
    this.#update({ state: "failed", progress: null, message: error.message });
  }

  /** An upload that got no answer keeps its token: it may have made a job. */
  async retry(options) {
    const { signal } = (this.#stop = new AbortController());
    this.#update({ state: "waiting", message: null });
    await this.#run;
    if (signal.aborted) return;
    const fresh = this.job ? api.hasEnded(this.job) : JSON.stringify(options) !== JSON.stringify(this.options);
    if (fresh) Object.assign(this, { job: null, token: randomId(), options });
    this.start();
  }

  cancel() {
    this.#stop.abort();
    if (this.job) this.#update({ message: "Canceling…" });
    else {
      this.#update({ state: "canceled", progress: null, message: null });
      this.#save();
    }
    this.#run = this.#run.then(async () => {
      try {
        if (this.job) this.#take(await api.cancel(this.job.id));
      } catch (error) {
        this.#fail(error);
      }
    });
  }

  /** Takes it out of this browser and off the server. If the server is away, the job expires there. */
  async remove() {
    this.#removed = true;
    this.#stop.abort();
    forget(this.id);
    await this.#run;
    if (this.job) await api.remove(this.job.id).catch(() => {});
  }

  async result(hooks) {
    try {
      return await api.result(this.job.id, hooks);
    } catch (error) {
      if (isGone(error)) this.#fail(error);
      throw error;
    }
  }

  async download() {
    try {
      this.#update({ message: "Downloading…" });
      const file = await this.result({ onDelay: (message) => this.#update({ message }) });
      const href = URL.createObjectURL(file);
      element("a", { href, download: file.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      this.#update({ downloaded: true, message: null });
      this.#save();
    } catch (error) {
      this.#update({ message: error.message });
    }
  }
}
