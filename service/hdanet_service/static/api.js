// The gateway's routes, under one key. A browser opens six connections to a host: two upload, two follow jobs,
// and two stay free for what the user has just asked for.
import { jsonOf, persist, request } from "./http.js";
import { limiter, sleep } from "./pacing.js";
import { isLoss, Problem } from "./problems.js";

const MOST_BROKEN_UPLOADS = 5;
/** Browsers tell of an upload's progress 10 to 20 times a second. This near its end, breaking it off may come too late. */
const ARRIVING_STEPS = 20;
const [uploads, polls, commands] = [limiter(2), limiter(2), limiter(2)];
let followed = 0;

export const hasEnded = (job) => !["queued", "processing"].includes(job.status);

/** Methods that take `hooks` (`signal`, `onDelay`) wait out an absent or busy server until the signal is aborted. */
export class Api {
  #key;
  #onRefusal;
  /** Whether the server has asked for another key than this one. Nothing more is sent to it then. */
  refused = false;

  constructor(key, onRefusal) {
    this.#key = key;
    this.#onRefusal = onRefusal;
  }

  async #request(method, path, options = {}) {
    if (this.refused) throw new Problem({ code: "unauthorized", passing: true });
    // Not Authorization, which a proxy's own login may be using.
    const headers = { ...options.headers, ...(this.#key && { "X-API-Key": this.#key }) };
    try {
      return await request(method, path, { ...options, headers });
    } catch (error) {
      if (error.code === "unauthorized" && !this.refused) {
        this.refused = true;
        this.#onRefusal?.();
      }
      throw error;
    }
  }

  #send(lane, method, path, hooks) {
    return persist(() => lane(() => this.#request(method, path, hooks)), hooks);
  }

  /** The models that the workers have now. It asks once. */
  async models(signal) {
    return (await jsonOf(await this.#request("GET", "v1/models", { signal }))).results;
  }

  /** Whether the server lets this key in. */
  async admits(signal) {
    const unanswered = (problem) => {
      if (["unreachable", "silent"].includes(problem.code)) throw problem;
    };
    await persist(() => this.models(signal).catch(unanswered), { signal });
    return !this.refused;
  }

  /**
   * Gives the job. A repeat with the same `token` gives the same one. An upload keeps its turn while it waits.
   * `onDoubt` hears whether a job may have been made without the page having learnt its id. Nothing is sent until it
   * has stored that.
   */
  submit(loadFile, { options, token, doubt }, { onDoubt, onProgress, ...hooks }) {
    let breaks = 0;
    const attempt = async (file) => {
      // So no doubt arises while the server is away, and a broken upload is known not to be an outage.
      await persist(() => this.#request("GET", "livez", hooks), hooks);
      // To a request, a file that has gone looks like a broken connection.
      await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Problem({ code: "unreadable" })));
      hooks.signal.throwIfAborted();
      const body = new FormData();
      body.set("image", file);
      let [last, arriving] = [0, true];
      const onBytes = (loaded, total) => {
        [last, arriving] = [loaded, total - loaded <= ARRIVING_STEPS * (loaded - last)];
        onDoubt(doubt || arriving);
        onProgress(loaded / total);
      };
      await onDoubt(true);
      try {
        const sending = { body, onBytes, headers: { "Idempotency-Key": token }, patience: 60 * 2 ** breaks };
        return await jsonOf(await this.#request("POST", `v1/upscale?${new URLSearchParams({ ...options, previews: true })}`, { ...hooks, ...sending }));
      } catch (error) {
        hooks.signal.throwIfAborted();
        const broken = ["unreachable", "silent"].includes(error.code);
        // A full server answers a repeat with its job, so its refusal proves that there is none.
        if (["queue_full", "store_full"].includes(error.code)) doubt = false;
        else if (broken || error.code === "redis_unavailable") doubt ||= arriving;
        onDoubt(doubt);
        throw broken && ++breaks >= MOST_BROKEN_UPLOADS ? new Problem({ code: "broken_upload" }) : error;
      }
    };
    return uploads(async () => {
      hooks.signal.throwIfAborted();
      const file = await loadFile();
      return persist(() => attempt(file), hooks);
    });
  }

  async job(id, hooks) {
    return jsonOf(await this.#send(polls, "GET", `v1/jobs/${id}`, hooks));
  }

  /** Gives the job's states until it has ended. */
  async *follow(id, hooks) {
    followed++;
    try {
      for (;;) {
        // A held request hears of the end at once, but many of them would keep each other waiting.
        const held = followed <= 2;
        const job = await this.job(id, { ...hooks, headers: held ? { Prefer: "wait=1" } : {} });
        yield job;
        if (hasEnded(job)) return;
        await sleep(held ? 0.02 : 0.5 + (job.status === "queued" ? followed / 20 : 0), hooks.signal);
      }
    } finally {
      followed--;
    }
  }

  async cancel(id, hooks) {
    return jsonOf(await this.#send(commands, "POST", `v1/jobs/${id}/cancel`, hooks));
  }

  async remove(id, hooks) {
    const { status } = await this.#send(commands, "DELETE", `v1/jobs/${id}`, hooks);
    if (status !== 204) throw new Problem({ code: "intercepted" });
  }

  /** The result as a file, with the name that the server gives it. An <img> could not send the key. */
  result(id, hooks) {
    return this.#file(`v1/jobs/${id}/result`, hooks);
  }

  preview(id, { side, page }, hooks) {
    return this.#file(`v1/jobs/${id}/previews/${side}-${page}`, hooks);
  }

  async #file(path, hooks) {
    const { header, body } = await persist(() => this.#request("GET", path, hooks), hooks);
    const disposition = header("Content-Disposition") ?? "";
    const encoded = /filename\*=UTF-8''([^;]+)/.exec(disposition)?.[1];
    const name = encoded ? decodeURIComponent(encoded) : /filename="([^"]+)"/.exec(disposition)?.[1];
    if (!name) throw new Problem({ code: "intercepted" });
    return new File([body], name, { type: header("Content-Type") });
  }

  /** Whether this key made the job. It asks for the result, since an operator's key can read the jobs of others too. */
  async owns(id, hooks) {
    try {
      await this.#send(polls, "GET", `v1/jobs/${id}/result`, { ...hooks, headers: { Range: "bytes=0-0" } });
      return true;
    } catch (error) {
      if (["job_not_finished", "job_failed", "job_canceled"].includes(error.code)) return true;
      if (isLoss(error) || error.code === "forbidden") return false;
      throw error;
    }
  }
}
