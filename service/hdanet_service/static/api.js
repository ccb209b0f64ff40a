// The gateway's routes. A browser opens six connections to a host: two upload, two follow jobs,
// and two stay free for what the user has just asked for.
import { Problem, send } from "./http.js";
import { key } from "./key.js";
import { limiter, sleep } from "./pacing.js";

const uploads = limiter(2);
const polls = limiter(2);
let followed = 0;

const jobOf = async (request) => JSON.parse(await request.response.text());

export const hasEnded = (job) => !["queued", "processing"].includes(job.status);

/** A repeat with the same `token` gives the same job. An upload keeps its turn while the server is busy. */
export function submit(file, options, token, hooks) {
  return uploads(async () => {
    // To a request, a file that has gone looks like a broken connection.
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Problem("The file can no longer be read. It may have been moved or changed.");
    });
    const body = new FormData();
    body.set("image", file);
    const headers = { "Idempotency-Key": token };
    return jobOf(await send("POST", `v1/upscale?${new URLSearchParams(options)}`, { ...hooks, body, headers }));
  });
}

/** Gives the job's states until it has ended. */
export async function* follow(id, hooks) {
  followed++;
  try {
    for (;;) {
      // A held request hears of the end at once, but many of them would keep each other waiting.
      const held = followed <= 2;
      const headers = held ? { Prefer: "wait=1" } : {};
      const job = await jobOf(await polls(() => send("GET", `v1/jobs/${id}`, { ...hooks, headers, tireless: true })));
      yield job;
      if (hasEnded(job)) return;
      await sleep(held ? 0.02 : 0.5 + (job.status === "queued" ? followed / 20 : 0), hooks.signal);
    }
  } finally {
    followed--;
  }
}

export const cancel = async (id, hooks) => jobOf(await send("POST", `v1/jobs/${id}/cancel`, hooks));

export const remove = (id) => send("DELETE", `v1/jobs/${id}`);

/** The result as a file, with the name that the server gives it. An <img> could not send the key. */
export async function result(id, hooks) {
  const request = await send("GET", `v1/jobs/${id}/result`, hooks);
  const disposition = request.getResponseHeader("Content-Disposition");
  const encoded = /filename\*=UTF-8''([^;]+)/.exec(disposition)?.[1];
  const name = encoded ? decodeURIComponent(encoded) : /filename="([^"]+)"/.exec(disposition)[1];
  return new File([request.response], name, { type: request.response.type });
}

/** Why the service says that no job would run now, if it does. */
export async function trouble() {
  try {
    const answer = await fetch("readyz");
    return answer.status === 503 ? (await answer.json()).detail : "";
  } catch {
    return ""; // Each picture tells of a broken connection itself.
  }
}

/** The models that the workers have now. It asks for no key: without one there are none. */
export async function models() {
  try {
    const answer = await fetch("v1/models", { headers: key ? { "X-API-Key": key } : {} });
    return answer.ok ? (await answer.json()).results : [];
  } catch {
    return [];
  }
}
