// TIFF's LZW (TIFF 6.0, section 13). geotiff.js's decoder can take all the memory there is over one damaged code.

const CLEAR = 256;
const END = 257;
const FIRST_ENTRY = 258;
const MAX_CODE_BITS = 12;

/** Gives at most `most` bytes, and fewer if the codes end early. */
export function decodeLzw(stored: Uint8Array, most: number): ArrayBuffer {
  const bytes = new Uint8Array(most);
  // Where each code's bytes begin. The table's entry i is the bytes of code i, and the one after them.
  let starts: number[] = [];
  let [length, bit] = [0, 0];
  while (length < most) {
    const width = Math.min(MAX_CODE_BITS, 32 - Math.clz32(FIRST_ENTRY + starts.length));
    if (bit + width > 8 * stored.length) break;
    const code = readBits(stored, bit, width);
    bit += width;
    if (code === END) break;
    if (code === CLEAR) {
      starts = [];
      continue;
    }
    starts.push(length);
    if (code < CLEAR) {
      bytes[length++] = code;
      continue;
    }
    const last = starts[code - FIRST_ENTRY + 1];
    if (last === undefined) throw new Error('the picture is damaged: an LZW code is not in its table');
    // One at a time, since the newest entry ends in the first byte that is written here.
    for (let from = starts[code - FIRST_ENTRY] as number; from <= last; from++) bytes[length++] = bytes[from] as number;
  }
  return bytes.buffer.slice(0, length);
}

/** The most significant bit comes first. A code lies within three bytes. */
function readBits(stored: Uint8Array, bit: number, width: number): number {
  const at = Math.floor(bit / 8);
  const three = ((stored[at] ?? 0) << 16) | ((stored[at + 1] ?? 0) << 8) | (stored[at + 2] ?? 0);
  return (three >> (24 - (bit % 8) - width)) & ((1 << width) - 1);
}
