// Which of a folder's files are sent. A file that the user names is always sent, and the server judges it.

const PICTURE_NAME = /\.(a?png|jpe?g|jpe|jfif|webp|avif|hei[cf]|tiff?|bmp|gif|jxl|jp2|j2k|psd|tga|dds|ico)$/i;
/** How the formats that the server reads begin. TGA has no signature, but few possible headers. */
const PICTURE_STARTS = [
  /^(\x89PNG|\xff\xd8\xff|RIFF....WEBP|GIF8[79]a|II[*+]\0|MM\0[*+]|8BPS|DDS \x7c|BM.{13}\0\0\0|\0\0\x01\0[^\0]\0)/s,
  /^(\xff\x0a|\xff\x4f\xff\x51|\0\0\0\x0c(JXL |jP  )|\0\0\0.ftyp(avi[fs]|he[iv][cxms]|mif1|msf1))/s,
  /^.(\0[\x02\x03\x0a\x0b]|\x01[\x01-\x03\x09-\x0b]).{9}((?!\0\0)..){2}[\x01\x08\x0f\x10\x18\x20][\0-\x3f]/s,
];

const isHidden = (name) => name.startsWith(".");
const byPath = new Intl.Collator(undefined, { numeric: true }).compare;

async function reasonToSkip({ path, file }) {
  // The first name is that of the folder which the user chose.
  if (path.split("/").slice(1).some(isHidden)) return "It is hidden.";
  const start = await file?.slice(0, 32).arrayBuffer().catch(() => null);
  if (!start) return "It cannot be read.";
  const text = String.fromCharCode(...new Uint8Array(start));
  if (PICTURE_NAME.test(path) || PICTURE_STARTS.some((pattern) => pattern.test(text))) return null;
  return file.size ? "It is not a picture in a format that the server reads." : "It is empty.";
}

/** Takes `{path, file}` for each of a folder's files. Gives them in order, with a `reason` for those that are skipped. */
export async function sifted(found) {
  const judged = [];
  for (const one of found.sort((a, b) => byPath(a.path, b.path))) judged.push({ ...one, reason: await reasonToSkip(one) });
  return judged;
}

/** What lies under a dropped entry. A hidden folder, and whatever cannot be read, is one path with no file. */
export async function walk(entry, path = entry.name) {
  try {
    if (entry.isFile) return [{ path, file: await new Promise((...settle) => entry.file(...settle)) }];
    const [reader, found] = [entry.createReader(), []];
    // A reader gives a hundred entries at a time.
    for (let more; (more = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      for (const child of more) {
        const childPath = `${path}/${child.name}`;
        found.push(isHidden(child.name) ? { path: childPath } : await walk(child, childPath));
      }
    }
    return found.flat();
  } catch {
    return [{ path }];
  }
}
