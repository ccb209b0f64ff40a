// The names under which results are saved.
import { traitsOf } from "./traits.js";

/** File systems allow 255, and browsers add " (1)" or ".crdownload". */
const MOST_BYTES = 235;

const harmless = (name) => name.replace(/[\p{Cc}\p{Cf}/\\<>:"|?*]|[. ]+$/gu, "_");
const withSuffix = (name, suffix) => name.replace(/(?=\.\w+$)/, () => suffix);

/** The server's name, which has the size, and a mark for each other option that is not the default. */
export function nameOf(serverName, options) {
  const marks = traitsOf(options).map(({ mark }) => (mark ? `-${harmless(mark)}` : "")).join("");
  let name = serverName;
  while (new Blob([name, marks]).size > MOST_BYTES) name = name.replace(/.(?=\.\w+$)/su, "");
  return withSuffix(name, marks);
}

/** Gives a function that puts a result's name into the original's folder, and never gives one path twice. */
export function pathMaker() {
  const taken = new Set();
  // Windows and macOS take names as equal that differ only in case, or in how an accent is written.
  const folded = (path) => path.normalize().toLowerCase();
  return (originalPath, name) => {
    const wanted = [...originalPath.split("/").slice(0, -1).filter(Boolean).map(harmless), name].join("/");
    let path = wanted;
    for (let count = 2; taken.has(folded(path)); count++) path = withSuffix(wanted, ` (${count})`);
    taken.add(folded(path));
    return path;
  };
}
