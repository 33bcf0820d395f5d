// Any bytes are read faithfully as a .npy file, or refused with a reason.
import assert from 'node:assert/strict';
import { readNpy, writeNpy } from '../../../js/cli/npy.ts';

/** Whether the file was accepted. */
export function check(file) {
  let tensor;
  try {
    tensor = readNpy(file);
  } catch (error) {
    assert.match(error.message, /header is damaged|its dtype|takes \S+ bytes/, file.toString('latin1'));
    return false;
  }
  assert.deepEqual(readNpy(Buffer.from(writeNpy(tensor))), tensor);
  return true;
}

export function fuzz(file) {
  check(file);
}
