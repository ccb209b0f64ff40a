// Files as elements. Both functions give null for a file that this browser cannot decode, as most cannot TIFF or HEIC.
import { element } from "./dom.js";
import { limiter } from "./pacing.js";

const THUMBNAIL_SIDE = 132;
const oneAtATime = limiter(1);

/** Its address lasts until the signal is aborted. */
export async function imageOf(file, alt, signal) {
  signal.throwIfAborted();
  const image = element("img", { alt, src: URL.createObjectURL(file) });
  signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
  // Not decode(), which Chromium refuses for large images that it can show.
  const loaded = await new Promise((resolve) => (image.onload = image.onerror = ({ type }) => resolve(type === "load")));
  signal.throwIfAborted();
  return loaded ? image : null;
}

/** A small copy, so that a long list does not hold every picture's pixels. */
export const thumbnailOf = (loadFile) =>
  oneAtATime(async () => {
    const bitmap = await createImageBitmap(await loadFile()).catch(() => null);
    if (!bitmap) return null;
    const canvas = element("canvas", { width: THUMBNAIL_SIDE, height: THUMBNAIL_SIDE });
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    const side = Math.min(bitmap.width, bitmap.height);
    const middle = [(bitmap.width - side) / 2, (bitmap.height - side) / 2, side, side];
    context.drawImage(bitmap, ...middle, 0, 0, THUMBNAIL_SIDE, THUMBNAIL_SIDE);
    bitmap.close();
    return canvas;
  });
