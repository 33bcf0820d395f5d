// Keeps the work in this browser's IndexedDB. Where that cannot be done the page says so, and asks before it closes.
import * as idb from 'idb-keyval';
import { asError, byId, report } from '../page.js';

const NAME = 'dunlin-finetune';
/** After a reload the old page may hold the lock for a moment more. */
const LOCK_WAIT_MS = 2000;

const store = idb.createStore(NAME, 'work');
let pendingWrites = 0;
let hasLostWrite = false;

/** @param {string} reason */
const warn = (reason) =>
  report(
    byId('storage-status'),
    new Error(`Your work is not being kept, since ${reason}. Save your labels and model before you leave.`),
  );

/** Two tabs would mix their work, so only the first one writes. An insecure page has no locks, and must trust. */
const ownsStore = await new Promise((resolve) => {
  const hold = () => new Promise(() => resolve(true));
  if (!navigator.locks) resolve(true);
  else navigator.locks.request(NAME, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, hold).catch(() => resolve(false));
});
if (!ownsStore) warn('this page is open in another tab');

/** @param {() => Promise<unknown>} change */
async function write(change) {
  hasLostWrite ||= !ownsStore;
  if (!ownsStore) return;
  pendingWrites++;
  try {
    await change();
  } catch (error) {
    hasLostWrite = true;
    warn(`the browser's storage failed (${asError(error).message || asError(error).name})`);
  }
  pendingWrites--;
}

/** All or none of them are written. @param {Record<string, unknown>} entries */
export const keep = (entries) => write(() => idb.setMany(Object.entries(entries), store));

/** @param {string} prefix */
export const forget = (prefix) =>
  write(async () =>
    idb.delMany(
      (await idb.keys(store)).filter((key) => String(key).startsWith(prefix)),
      store,
    ),
  );

/** All that has been kept. Storage that cannot be read is found out at the first write. */
export const recall = async () => new Map(await (async () => idb.entries(store))().catch(() => []));

addEventListener('beforeunload', (event) => {
  if (pendingWrites || hasLostWrite) event.preventDefault();
});
