// Release 0.2 kept all users' pictures in one database, with no note of whose they were. Each moves to the shelf of
// the key that the server knows as its owner.
import { openDatabase, transact } from "./database.js";

/** For an entry that has no time of expiry, and that nobody claims. */
const UNCLAIMED_MS = 7 * 24 * 3600e3;

const recordOf = ({ id, order, name, options, token, job = null }) =>
  ({ id, order, path: name, source: id, options, token, job, wish: "enlarge" });

/**
 * Calls `adopt(record, file)` for each picture whose job `owns(id)` confirms. That gives whether the picture is now
 * safe elsewhere. One with no job yet belongs to the owner of the one before it, or else to the `lastUser`.
 */
export async function migrate({ owns, adopt, lastUser }) {
  const database = await openDatabase("hdanet", { create: false }).catch(() => null);
  if (!database) return;
  const [stored] = await transact(database, "readonly", (entries) => [entries.getAll()]);
  const fileOf = async (id) => (await transact(database, "readonly", (_, files) => [files.get(id)]))[0];
  let [mine, left] = [lastUser, 0];
  for (const entry of stored.sort((a, b) => a.order - b.order)) {
    const { id, job, order } = entry;
    const expired = Date.parse(job?.expires_at) < Date.now();
    if (job && !expired) mine = await owns(job.id);
    const abandoned = !job?.expires_at && order + UNCLAIMED_MS < Date.now();
    const done = expired || (mine ? await adopt(recordOf(entry), await fileOf(id)) : abandoned);
    if (done) await transact(database, "readwrite", (...stores) => stores.map((store) => store.delete(id)));
    else left++;
  }
  database.close();
  if (!left) indexedDB.deleteDatabase(database.name);
}
