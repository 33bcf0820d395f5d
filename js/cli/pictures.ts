// Pictures' files as a model's inputs and outputs.
import type { Tensor } from '../index.js';
import {
  CLASS_PALETTE,
  encodePng,
  encodeTiff,
  type ImageFile,
  type Mapping,
  type Raster,
  toTensor,
} from '../media/index.js';
import { deinterleave, type Samples } from '../media/raster.js';
import type { Port } from '../site/manifest.js';
import { formatShape } from '../site/samples.js';
import { windowFor } from '../site/segmentation.js';
import { cast, elementsOf, emptyTensor, type Note } from './adapt.js';
import { looksLikeChannels, optionsFor, type Preparation, pictureFormOf, usualChannels } from './preparation.js';

export interface Feed {
  tensor: Tensor;
  /** For a picture. */
  mapping?: Mapping;
}

/** A file's part of each run. Only a stack has more than one. */
export interface InputFile {
  runs: number;
  read(run: number): Promise<Feed>;
}

const DIRECT_TYPES = ['float32', 'float16', 'uint8'];

const bytesOf = ({ data }: Tensor): Uint8Array => {
  const { buffer, byteOffset, byteLength } = data as Uint8Array;
  return new Uint8Array(buffer, byteOffset, byteLength);
};

/** Joins tensors of one shape along an axis, which they get if they lack it. */
export function join(parts: readonly Tensor[], axis: number, isNewAxis: boolean): Tensor {
  const [first] = parts as [Tensor];
  if (parts.some(({ dims }) => String(dims) !== String(first.dims)))
    throw new Error("the slices' results differ in shape");
  const dims = [...first.dims];
  dims.splice(axis, Number(!isNewAxis), parts.length * (isNewAxis ? 1 : (dims[axis] as number)));
  const joined = emptyTensor(first.type, dims);
  const outer = dims.slice(0, axis).reduce((count, size) => count * size, 1);
  const piece = bytesOf(first).length / outer;
  for (const [index, part] of parts.entries())
    for (let i = 0; i < outer; i++)
      bytesOf(joined).set(bytesOf(part).subarray(i * piece, (i + 1) * piece), (i * parts.length + index) * piece);
  return joined;
}

/** An input of wider integers takes the file's own samples. */
function convert(raster: Raster, port: Port, preparation: Preparation, note: Note): Required<Feed> {
  const form = pictureFormOf(port);
  const channels = preparation.channels ?? usualChannels(form.channels, raster.channels.length);
  const window = windowFor(raster, raster.maxValue, { ...preparation, channels });
  const [isDirect, isWhole] = [DIRECT_TYPES.includes(port.type), port.type.includes('int')];
  const scale = preparation.scale ?? (isWhole && !isDirect ? raster.maxValue : undefined);
  const type = isDirect ? (port.type as 'float32') : 'float32';
  const { tensor, mapping } = toTensor(raster, { ...optionsFor(form, preparation), channels, window, scale, type });
  const dims = tensor.dims.slice(port.shape.length === 3 ? 1 : 0);
  const feed = {
    type,
    dims,
    data: isWhole && !isDirect ? tensor.data.map(Math.round) : tensor.data,
  } as unknown as Tensor;
  const range = preparation.window === window ? JSON.stringify(window ?? [0, raster.maxValue]) : 'its own range';
  note(
    `${port.name}: a picture of ${raster.width} x ${raster.height}, scaled from ${range}, is taken as ${port.type} ${formatShape(dims)}.`,
  );
  return { tensor: isDirect ? feed : cast(feed, port.type), mapping };
}

/** A model of volumes takes a whole stack at once, and any other runs on each slice. */
export function pictureInput(file: ImageFile, port: Port, preparation: Preparation, note: Note): InputFile {
  const read = async (slice: number): Promise<Feed> => convert(await file.read(slice), port, preparation, note);
  if (port.shape.length < 5) return { runs: file.slices, read };
  const readVolume = async (): Promise<Feed> => {
    const slices: Feed[] = [];
    for (let slice = 0; slice < file.slices; slice++) slices.push(await read(slice));
    return {
      ...slices[0],
      tensor: join(
        slices.map(({ tensor }) => tensor),
        2,
        true,
      ),
    };
  };
  return { runs: 1, read: readVolume };
}

/** TIFF has no halves, and few programs read its 64-bit integers. */
function samplesOf(tensor: Tensor): Samples {
  if (!/^(float(16|32|64)|u?int(8|16|32|64)|bool)$/.test(tensor.type))
    throw new Error(`a picture cannot hold ${tensor.type}: use --format pb`);
  return elementsOf(tensor.type.endsWith('int64') ? cast(tensor, 'int32') : tensor) as Samples;
}

/** A slice for each item of the batch and each depth. The shape is [H,W], [C,H,W], [N,C,H,W], [N,H,W,C] or [N,C,D,H,W]. */
function slicesOf(tensor: Tensor): Raster[] {
  const { dims } = tensor;
  if (dims.length < 2 || dims.length > 5 || dims.includes(0))
    throw new Error(`${formatShape(dims)} is not the shape of a picture`);
  const full = [...Array(Math.max(0, 4 - dims.length)).fill(1), ...dims];
  const isLast = full.length === 4 && dims.length > 2 && !looksLikeChannels(full[1]) && looksLikeChannels(full[3]);
  const [batch, count, depth, height, width] = isLast
    ? [full[0], full[3], 1, full[1], full[2]]
    : full.length === 5
      ? full
      : [full[0], full[1], 1, full[2], full[3]];
  const samples = samplesOf(tensor);
  const part = (start: number, planes: number): Samples =>
    samples.subarray(start * width * height, (start + planes) * width * height);
  return Array.from({ length: batch * depth }, (_, slice) => {
    const [item, level] = [Math.floor(slice / depth), slice % depth];
    const channels = isLast
      ? deinterleave(part(item * count, count), count)
      : Array.from({ length: count }, (_, channel) => part((item * count + channel) * depth + level, 1));
    return { width, height, channels, maxValue: 1 };
  });
}

/** Reals from 0 to 1 become bytes. Whole numbers keep their values. */
function forPng(tensor: Tensor, name: string, note: Note): Tensor {
  const elements = elementsOf(tensor) as Float32Array;
  if (!tensor.type.startsWith('float')) return cast(tensor, elements.some((value) => value > 255) ? 'uint16' : 'uint8');
  if (elements.some((value) => !(value >= 0 && value <= 1)))
    note(`${name}: values outside 0 to 1 are clamped in a PNG. --format tiff keeps them.`);
  const data = new Uint8Array(Uint8ClampedArray.from(elements, (value) => 255 * value).buffer);
  return { type: 'uint8', dims: tensor.dims, data } as unknown as Tensor;
}

/** A mask's classes get colours, so that it can be seen, and keep their numbers. */
export function writePng(tensor: Tensor, name: string, isMask: boolean, note: Note): Promise<Uint8Array> {
  if (
    !tensor.type.startsWith('float') &&
    (elementsOf(tensor) as Int32Array).some((value) => value < 0 || value > 65535)
  )
    throw new Error('a PNG holds whole numbers from 0 to 65535: use --format tiff');
  const [slice, ...others] = slicesOf(forPng(tensor, name, note)) as [Raster];
  if (others.length || ![1, 3].includes(slice.channels.length))
    throw new Error(`a PNG holds one slice of 1 or 3 channels, not ${formatShape(tensor.dims)}: use --format tiff`);
  return encodePng(slice, isMask && tensor.type === 'uint8' ? CLASS_PALETTE : undefined);
}

export const writeTiff = (tensor: Tensor): Promise<Uint8Array> => encodeTiff(slicesOf(tensor));
