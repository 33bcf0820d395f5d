// Makes WebAssembly memories. A shared one reserves addresses for its whole maximum at once, and a plain one need not.

/** As in cmake/wasm.cmake. */
const INITIAL_PAGES = 32;
const MAX_PAGES = 65536;
const PAGE_BYTES = 1 << 16;

/** Where addresses are scarce: room for the weights twice, as packing needs, and for a run's temporaries. */
const TEMPORARY_BYTES = 256 << 20;
/** More files may follow those whose size is known. */
const MIN_SHARED_BYTES = 1 << 30;

let areAddressesScarce = false;

const reserve = (maximum: number, shared: boolean) =>
  new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });

/**
 * On a desktop the maximum costs nothing, and a small model's runs may need all of it. Once that has been refused, as
 * on phones, a memory asks only for its model's share. It throws rather than take less, since a plain one can grow.
 */
export function createSharedMemory(modelBytes: number): WebAssembly.Memory {
  try {
    if (!areAddressesScarce) return reserve(MAX_PAGES, true);
  } catch {
    areAddressesScarce = true;
  }
  const share = Math.max(2 * modelBytes + TEMPORARY_BYTES, MIN_SHARED_BYTES);
  return reserve(Math.min(Math.ceil(share / PAGE_BYTES), MAX_PAGES), true);
}

/** Some 32-bit engines refuse a large maximum even for this. */
export function createPlainMemory(maximum = MAX_PAGES): WebAssembly.Memory {
  try {
    return reserve(maximum, false);
  } catch (error) {
    if (maximum <= MAX_PAGES / 16) throw error;
    return createPlainMemory(maximum / 2);
  }
}

/** The JavaScript build replaces the buffer as it grows, as WebAssembly does. */
export const createJavaScriptMemory = () =>
  ({ buffer: new ArrayBuffer(INITIAL_PAGES * PAGE_BYTES) }) as WebAssembly.Memory;
