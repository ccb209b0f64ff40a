// A request that is repeated until it gets an answer worth acting on.
import { key, replaceKey } from "./key.js";
import { sleep } from "./pacing.js";

/** Its message is for the user. */
export class Problem extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

const MOST_FAILURES = 6;
const NOT_THE_SERVICE = {
  0: "The server cannot be reached.",
  413: "The file is larger than the proxy in front of the server allows.",
};

/** XMLHttpRequest, because `fetch` tells nothing of an upload's progress. A broken connection gives status 0. */
function exchange(method, path, { headers, body, signal, onProgress }) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "blob";
    // Not Authorization, which a proxy's own login may be using.
    for (const header of Object.entries({ ...headers, ...(key && { "X-API-Key": key }) })) {
      request.setRequestHeader(...header);
    }
    const abort = () => request.abort();
    const release = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    // Once the whole body has gone there may be a job, and only the answer tells which one to cancel.
    if (body) request.upload.onload = release;
    (body ? request.upload : request).onprogress = ({ loaded, total }) => total && onProgress?.(loaded / total);
    request.onloadend = () => {
      release();
      resolve(request);
    };
    request.send(body);
  });
}

async function problemOf({ status, response }) {
  const { detail, code } = await new Response(response).json().catch(() => ({}));
  return new Problem(detail ?? NOT_THE_SERVICE[status] ?? `The server answered with error ${status}.`, code);
}

/**
 * Gives the finished request, or throws a `Problem` or the signal's reason. It asks for a key if one is needed, and
 * waits out a busy server. `onDelay` hears why it waits, and `null` when that is over. Unless it is `tireless`, it
 * gives up on a server that does not answer.
 */
export async function send(method, path, options = {}) {
  const { signal, onDelay, tireless } = options;
  for (let failures = 0; ; ) {
    signal?.throwIfAborted();
    const usedKey = key;
    const request = await exchange(method, path, options);
    const { status } = request;
    if (status >= 200 && status < 300) {
      onDelay?.(null);
      return request;
    }
    const problem = await problemOf(request);
    signal?.throwIfAborted();
    if (status === 401 && problem.code) {
      if (await replaceKey(usedKey)) continue;
      throw new Problem("This server needs an API key.", problem.code);
    }
    if (![0, 408, 429, 502, 503, 504].includes(status)) throw problem;
    const asked = Number(request.getResponseHeader("Retry-After"));
    if (!asked && ++failures >= MOST_FAILURES && !tireless) throw problem;
    onDelay?.(status === 429 ? "The server is busy. Waiting for room…" : `${problem.message} Trying again…`);
    await sleep(asked || Math.min(2 ** failures / 4, 8), signal);
  }
}
