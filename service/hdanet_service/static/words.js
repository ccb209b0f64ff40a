// Figures and states as people read them.

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: value < 100 ? 2 : 3 });

export const size = ({ width, height }) => `${width} × ${height}`;

export const formatName = (format) => ({ webp: "WebP", jxl: "JPEG XL", jpeg2000: "JPEG 2000" })[format] ?? format.toUpperCase();

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 3);
  return `${figure(count / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 0.995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${figure(seconds)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const SHIPPED = ["clean", "photo", "restore", "grain", "graphics", "pixel"];

export function modelName(id, strength) {
  const name = SHIPPED.includes(id) ? id[0].toUpperCase() + id.slice(1) : id;
  return (strength ?? "") === "" ? name : `${name} ${strength}`;
}

export const waitingFor = ({ code, message }) => (code === "unauthorized" ? message : `${message} Trying again…`);

export function stateOf(picture) {
  const { state, progress, delay, record } = picture;
  if (state === "succeeded") return `${size(record.job.output)} · ${bytes(record.job.output.bytes)}`;
  if (state === "failed" || state === "expired") return picture.reason;
  if (state === "canceled") return "Canceled";
  if (delay) return ({ canceling: "Not canceled yet. ", removing: "Not removed yet. " }[state] ?? "") + waitingFor(delay);
  const percent = `${Math.floor(progress * 100)}%`;
  return {
    waiting: "Waiting to upload",
    uploading: `Uploading ${percent}`,
    queued: "In the queue",
    processing: progress ? `Enlarging ${percent}` : "Enlarging…",
    canceling: "Canceling…",
    removing: "Removing…",
  }[state];
}

/** Such as "2 failed, 1 expired". */
export function setbacksOf(pictures) {
  const counts = ["failed", "expired", "canceled"].map((name) => [pictures.filter(({ state }) => state === name).length, name]);
  return counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ");
}

export const expiryOf = ({ expires_at }) =>
  `On the server until ${new Date(expires_at).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" })}.`;

/** `before` and `after` are the previews of the page that is shown, where it has them. */
export function sizesOf({ input, output }, before = input, after = output) {
  const frames = input.frames > 1 ? ` · ${input.frames} ${output.format === "tiff" ? "pages" : "frames"}` : "";
  return `${size(before)} → ${size(after)} · ${formatName(output.format)}${frames}`;
}

/** What the automatic choice was, and why. Empty if the user chose. */
export function choiceOf({ options, model, strength, model_reason }) {
  if (options?.model !== "auto") return "";
  const reason = model_reason.replace(/^It /, "The picture ");
  return `Chose the model ${modelName(model)}${strength === null ? "" : ` at strength ${strength}`}. ${reason}`;
}

/** Pairs of a name and a value. */
export function timingsOf({ metrics, model, created_at, completed_at }) {
  const gpu = metrics.device !== "cpu";
  return [
    ["Total", duration((Date.parse(completed_at) - Date.parse(created_at)) / 1000)],
    ["Queue", duration(metrics.queue_seconds)],
    ["Decode", duration(metrics.decode_seconds)],
    ["Enlarge", duration(metrics.inference_seconds)],
    ...(gpu ? [["GPU time", duration(metrics.gpu_seconds)]] : []),
    ["Encode", duration(metrics.encode_seconds)],
    ["Speed", `${figure(metrics.megapixels_per_second)} MP/s`],
    ["Model", `${model} · ${gpu ? "GPU" : "CPU"}`],
  ];
}
