// The calls by which a page gets pixels or a buffer's bytes onto the CPU.
import { after } from '../support/gpu-trace.mjs';

const READERS = {
  GPUBuffer: ['mapAsync'],
  CanvasRenderingContext2D: ['getImageData'],
  OffscreenCanvasRenderingContext2D: ['getImageData'],
  VideoFrame: ['copyTo'],
  HTMLCanvasElement: ['toBlob', 'toDataURL'],
  OffscreenCanvas: ['convertToBlob'],
  WebGL2RenderingContext: ['readPixels'],
};

/** Gives a list, to which each such call from now on adds its name. */
export function watchReadBacks() {
  const calls = [];
  for (const [owner, names] of Object.entries(READERS))
    for (const name of names) after(globalThis[owner], name, () => calls.push(name));
  return calls;
}
