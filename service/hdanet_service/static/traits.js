// The options that made a picture, as its row says them and as its file's name marks them.
import { element } from "./dom.js";
import { formatName, modelName } from "./words.js";

const METADATA = {
  safe: { words: "Without location" },
  "no-location": { words: "Without location, captions kept", mark: "with-captions" },
  all: { words: "Location kept, if any", mark: "with-location", warns: true },
  none: { words: "No metadata", mark: "no-metadata" },
};

function sizeOf({ scale, width, height }) {
  if (width && height) return `Within ${width} × ${height}`;
  return width ? `${width} wide` : height ? `${height} high` : `×${scale || 4}`;
}

function modelOf({ model, strength }, job) {
  if (model !== "auto") {
    const mark = [[...model].slice(0, 20).join(""), strength].filter(Boolean).join("-");
    return { words: modelName(model, strength), mark };
  }
  return { words: job && job.model !== "auto" ? `Automatic: ${modelName(job.model, job.strength)}` : "Automatic" };
}

/** Each has its `words`, and a `mark` unless it is the default or already in the server's name. */
export function traitsOf(options, job) {
  const { output_format: format, output_quality: quality, dpi, edges, alpha, metadata } = options;
  return [
    { words: sizeOf(options) },
    modelOf(options, job),
    format !== "auto" && { words: formatName(format) },
    quality && { words: `Quality ${quality}`, mark: `q${quality}` },
    dpi && { words: `${dpi} DPI`, mark: `${Math.round(dpi)}dpi` },
    edges === "wrap" && { words: "Seamless", mark: "seamless" },
    alpha === "data" && { words: "Alpha as data", mark: "alpha-data" },
    METADATA[metadata],
  ].filter(Boolean);
}

export function showTraits(target, { options, job }) {
  const traits = traitsOf(options, job);
  // Replacing what lies under the pointer would swallow a click.
  if (target.textContent === traits.map(({ words }) => words).join(" · ")) return;
  const parts = traits.flatMap(({ words, warns }) => [" · ", warns ? element("strong", { textContent: words }) : words]);
  target.replaceChildren(...parts.slice(1));
}
