// One request, and the patience to repeat it.
import { sleep } from "./pacing.js";
import { Problem } from "./problems.js";

const PASSING = [401, 408, 429, 502, 503, 504];
const PROXYS_WORDS = { 413: "The file is larger than the proxy in front of the server allows." };

/** XMLHttpRequest, because `fetch` tells nothing of an upload's progress. */
function upload(method, path, { headers, body, signal, onBytes }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "blob";
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    signal.addEventListener("abort", () => request.abort());
    request.upload.onprogress = ({ loaded, total }) => onBytes(loaded, total);
    request.onerror = request.onabort = reject;
    request.onload = () =>
      resolve({ status: request.status, header: (name) => request.getResponseHeader(name), body: request.response });
    request.send(body);
  });
}

/** `fetch`, because only that can keep a result out of the browser's cache, where it would outlast the key. */
async function download(method, path, { headers, signal, onBytes }) {
  const answer = await fetch(path, { method, headers, signal, cache: "no-store" });
  const header = (name) => answer.headers.get(name);
  let loaded = 0;
  const counter = new TransformStream({
    transform(chunk, onward) {
      onBytes((loaded += chunk.length), Number(header("Content-Length")));
      onward.enqueue(chunk);
    },
  });
  return { status: answer.status, header, body: await new Response(answer.body?.pipeThrough(counter)).blob() };
}

export async function jsonOf({ body }) {
  try {
    return JSON.parse(await body.text());
  } catch {
    throw new Problem({ code: "intercepted" });
  }
}

async function problemOf(answer) {
  const { status, header } = answer;
  const { code, detail } = (await jsonOf(answer).catch(() => null)) ?? {};
  const passing = PASSING.includes(status);
  if (code && detail) return new Problem({ code, detail, passing, retryAfter: Number(header("Retry-After")) });
  // The answer is a proxy's.
  if (status === 401) return new Problem({ code: "intercepted" });
  if (passing) return new Problem({ code: "unreachable", passing });
  return new Problem({ detail: PROXYS_WORDS[status] ?? `The server answered with error ${status}.` });
}

/**
 * Gives a successful answer's `status`, `header(name)` and `body`, or throws a `Problem` or the signal's reason.
 * It breaks off when no byte has moved for `patience` seconds.
 */
export async function request(method, path, { headers = {}, body, signal, patience = 15, onBytes } = {}) {
  signal?.throwIfAborted();
  const stop = new AbortController();
  const abort = () => stop.abort();
  let timer = setTimeout(abort, patience * 1000);
  const onMove = (loaded, total) => {
    clearTimeout(timer);
    timer = setTimeout(abort, patience * 1000);
    if (total && !stop.signal.aborted) onBytes?.(loaded, total);
  };
  signal?.addEventListener("abort", abort);
  const exchange = (body ? upload : download)(method, path, { headers, body, signal: stop.signal, onBytes: onMove });
  const answer = await exchange.catch(() => null);
  clearTimeout(timer);
  signal?.removeEventListener("abort", abort);
  signal?.throwIfAborted();
  if (!answer) throw new Problem({ code: stop.signal.aborted ? "silent" : "unreachable", passing: true });
  if (answer.status >= 300) throw await problemOf(answer);
  return answer;
}

/** Repeats `attempt` for as long as its problems are passing ones. `onDelay` hears of each. */
export async function persist(attempt, { signal, onDelay }) {
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      if (!error.passing) throw error;
      onDelay?.(error);
      await sleep(error.retryAfter || Math.min(2 ** failures / 2, 8), signal);
    }
  }
}
