// A tensor is drawn on a canvas.
import { labelReader, numbersOf, type Output, rangeOf, rowReader } from './cpu-output.js';
import { drawOnGpu } from './gpu/output.js';
import { type DrawOptions, pack, type Style, styleFor } from './style.js';
import { type View, viewOf } from './view.js';

/** Fills one row of pixels. They start transparent, and stay so where the model saw nothing. */
type Painter = (y: number, pixels: Uint32Array) => void;

const toByte = (level: number): number => Math.round(255 * Math.min(Math.max(level, 0), 1));

function paintPicture(numbers: ArrayLike<number>, view: View, { sources, gains, biases, alpha }: Style): Painter {
  const read = rowReader(numbers, view);
  return (y, pixels) => {
    for (const [part, source] of sources.entries()) {
      const [row, gain, bias] = [read(y, source), gains[part] as number, biases[part] as number];
      for (let x = 0; x < row.length; x++) {
        const level = (row[x] as number) * gain + bias;
        if (!Number.isNaN(level))
          pixels[x] = (pixels[x] as number) | (toByte(level) << (8 * part)) | pack(0, 0, 0, alpha);
      }
    }
  };
}

function paintLabels(numbers: ArrayLike<number>, view: View, { table, threshold }: Style): Painter {
  const [read, labels] = [labelReader(numbers, view, threshold), new Uint16Array(view.width)];
  return (y, pixels) => {
    read(y, labels);
    for (let x = 0; x < labels.length; x++) pixels[x] = table[(((labels[x] as number) - 1) % 255) + 1] as number;
  };
}

function paintDepth(numbers: ArrayLike<number>, view: View, { table, range }: Style): Painter {
  const [read, [low, high]] = [rowReader(numbers, view), range ?? rangeOf(numbers)];
  return (y, pixels) => {
    const row = read(y, 0);
    for (let x = 0; x < row.length; x++) pixels[x] = table[toByte(((row[x] as number) - low) / (high - low || 1))] ?? 0;
  };
}

const PAINTERS = { picture: paintPicture, labels: paintLabels, depth: paintDepth };

function drawOnCpu(canvas: HTMLCanvasElement | OffscreenCanvas, output: Output, view: View, style: Style): void {
  const paint = PAINTERS[style.kind](numbersOf(output), view, style);
  const context = canvas.getContext('2d') as CanvasRenderingContext2D | null;
  if (!context) throw new Error('the canvas has another kind of context than 2d: give the device, or a new canvas');
  const image = context.createImageData(view.width, view.height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let y = 0; y < view.height; y++) paint(y, pixels.subarray(y * view.width, (y + 1) * view.width));
  context.putImageData(image, 0, 0);
}

/**
 * Gives the canvas the size of the tensor, or with a mapping that of the source, and fills it. The background class is
 * transparent, so the canvas can lie over the picture.
 */
export function draw(canvas: HTMLCanvasElement | OffscreenCanvas, output: Output, options: DrawOptions = {}): void {
  const view = viewOf(output, options);
  const style = styleFor(output.type, view, options);
  // Setting a size clears the canvas and may allocate, even if it is the same.
  if (canvas.width !== view.width) canvas.width = view.width;
  if (canvas.height !== view.height) canvas.height = view.height;
  if (options.device) drawOnGpu(options.device, canvas, output, view, style);
  else drawOnCpu(canvas, output, view, style);
}
