// A ZIP archive, as in PKWARE's APPNOTE 4.3 and 4.5.3. Pictures are already compressed, so they are only stored.

const [MOST_16, MOST_32] = [0xffff, 0xffffffff];
const NAMES_IN_UTF8 = 0x800;

/** Little-endian. Each field is its width in bytes and its value. One that does not fit is filled with ones. */
const pack = (...fields) =>
  Uint8Array.from(
    fields.flatMap(([width, value]) =>
      Array.from({ length: width }, (_, place) => (value >= 256 ** width ? 255 : Math.floor(value / 256 ** place) % 256)),
    ),
  );

const dosTime = (date) => [
  [2, (date.getHours() << 11) | (date.getMinutes() << 5) | (date.getSeconds() >> 1)],
  [2, ((date.getFullYear() - 1980) << 9) | ((date.getMonth() + 1) << 5) | date.getDate()],
];

/** The header that stands before a file, and its entry in the directory. */
function headersOf({ path, blob: { size }, crc }, offset) {
  const name = new TextEncoder().encode(path);
  const large = size >= MOST_32 || offset >= MOST_32;
  const [version, narrow] = large ? [45, () => MOST_32] : [20, (value) => value];
  const extra = (...values) => (large ? pack([2, 1], [2, 8 * values.length], ...values.map((value) => [8, value])) : pack());
  const [own, listed] = [extra(size, size), extra(size, size, offset)];
  const contents = [[4, crc], [4, narrow(size)], [4, narrow(size)]];
  const shared = pack([2, version], [2, NAMES_IN_UTF8], [2, 0], ...dosTime(new Date()), ...contents, [2, name.length]);
  // As made on Unix, with a plain file's mode. Otherwise Info-ZIP reads the name in a DOS code page.
  const [madeBy, mode] = [0x300 + version, 0o100644 * 2 ** 16];
  const place = pack([2, listed.length], [6, 0], [4, mode], [4, narrow(offset)]);
  return [
    new Blob([pack([4, 0x04034b50]), shared, pack([2, own.length]), name, own]),
    new Blob([pack([4, 0x02014b50], [2, madeBy]), shared, place, name, listed]),
  ];
}

function endOf(count, size, offset) {
  const end = pack([4, 0x06054b50], [4, 0], [2, count], [2, count], [4, size], [4, offset], [2, 0]);
  if (count < MOST_16 && offset + size < MOST_32) return new Blob([end]);
  const wide = pack([4, 0x06064b50], [8, 44], [2, 45], [2, 45], [8, 0], [8, count], [8, count], [8, size], [8, offset]);
  return new Blob([wide, pack([4, 0x07064b50], [4, 0], [8, offset + size], [4, 1]), end]);
}

/** Takes `{path, blob, crc}` one at a time, and gives the archive as blobs in their order. It reads no file's bytes. */
export async function* zip(files) {
  const entries = [];
  let offset = 0;
  for await (const file of files) {
    const [header, entry] = headersOf(file, offset);
    entries.push(entry);
    offset += header.size + file.blob.size;
    yield* [header, file.blob];
  }
  const directory = new Blob(entries);
  yield* [directory, endOf(entries.length, directory.size, offset)];
}
