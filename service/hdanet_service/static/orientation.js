// Browsers turn a JPEG or an AVIF upright, but differ on PNG and WebP. So the page takes EXIF out of those two,
// and turns them itself.

const read = async (blob, start, length) => new DataView(await blob.slice(start, start + length).arrayBuffer());
const word = (view, at) => String.fromCharCode(...new Uint8Array(view.buffer, at, 4));

function orientationIn(exif) {
  const start = word(exif, 0) === "Exif" ? 6 : 0;
  const little = exif.getUint8(start) === 0x49;
  const table = start + exif.getUint32(start + 4, little);
  for (let index = 0; index < exif.getUint16(table, little); index++) {
    const entry = table + 2 + 12 * index;
    if (exif.getUint16(entry, little) === 0x112) return exif.getUint16(entry + 8, little);
  }
  return 1;
}

/** Gives a blob that no browser turns, and the EXIF orientation that is left to apply. */
export async function unturned(file) {
  try {
    const head = await read(file, 0, 16);
    const png = word(head, 0) === "\x89PNG";
    for (let at = png ? 8 : 12; (png || word(head, 12) === "VP8X") && at < file.size; ) {
      const chunk = await read(file, at, 8);
      const length = png ? chunk.getUint32(0) : chunk.getUint32(4, true);
      const next = at + 8 + length + (png ? 4 : length % 2);
      if (word(chunk, png ? 4 : 0).toUpperCase() === "EXIF") {
        // A WebP states its own length, so its chunk is renamed rather than cut out.
        const rest = png ? [file.slice(next)] : ["JUNK", file.slice(at + 4)];
        const orientation = orientationIn(await read(file, at + 8, length));
        return { blob: new Blob([file.slice(0, at), ...rest]), orientation };
      }
      at = next;
    }
  } catch {} // A damaged file is the server's to explain.
  return { blob: file, orientation: 1 };
}
