// Draws a tensor on a canvas with WebGPU. Nothing is read back, not even a depth map's range.
import { numbersOf, type Output } from '../cpu-output.js';
import { KINDS, type Style } from '../style.js';
import type { Axis, View } from '../view.js';
import { BUFFER, bind, computePipeline, dispatch, oncePer, upload } from './device.js';
import { EXTREMES, PAINT, STORED_TYPES } from './output-shaders.js';

/** In the shaders' `Settings`, the words at which the integers and the table start. */
const [INTEGERS_AT, TABLE_AT] = [20, 36];
const SETTINGS_WORDS = TABLE_AT + 256;
const EXTREMES_GROUPS = 64;

const extremesPipeline = computePipeline(EXTREMES);

const painterOf = oncePer((device: GPUDevice) => {
  const [module, format] = [device.createShaderModule({ code: PAINT }), navigator.gpu.getPreferredCanvasFormat()];
  return {
    format,
    pipeline: device.createRenderPipeline({
      layout: 'auto',
      vertex: { module },
      fragment: { module, targets: [{ format }] },
    }),
    settings: device.createBuffer({ size: 4 * SETTINGS_WORDS, usage: BUFFER.uniform | BUFFER.copyTarget }),
    extremes: device.createBuffer({ size: 16, usage: BUFFER.uniform | BUFFER.storage | BUFFER.copyTarget }),
  };
});

function settingsOf({ type, dims }: Pick<Output, 'type' | 'dims'>, view: View, style: Style): Uint32Array<ArrayBuffer> {
  const axis = ({ start, step, least, most }: Axis): number[] => [start, step, least, most];
  const words = new Uint32Array(SETTINGS_WORDS);
  const levels = [style.gains, 0, style.biases, 0];
  const reals = [axis(view.x), axis(view.y), ...levels, style.range ?? [0, 0], style.threshold, style.alpha / 255];
  const integers = [
    [...style.sources, 0],
    [view.x.stride, view.y.stride, view.channelStride, 0],
    [KINDS.indexOf(style.kind), STORED_TYPES.indexOf(type), view.channels, dims.reduce((count, size) => count * size)],
    [Number(view.isSmooth), Number(!!style.range)],
  ];
  new Float32Array(words.buffer).set(reals.flat());
  words.set(integers.flat(), INTEGERS_AT);
  words.set(style.table, TABLE_AT);
  return words;
}

const configuredWith = new WeakMap<GPUCanvasContext, GPUDevice>();

function nextTexture(device: GPUDevice, canvas: HTMLCanvasElement | OffscreenCanvas): GPUTexture {
  const limit = device.limits.maxTextureDimension2D;
  if (Math.max(canvas.width, canvas.height) > limit)
    throw new RangeError(`a canvas on this GPU has up to ${limit} pixels a side`);
  const context = canvas.getContext('webgpu') as GPUCanvasContext | null;
  if (!context) throw new Error('the canvas has another kind of context than webgpu: give a new canvas');
  if (configuredWith.get(context) !== device)
    context.configure({ device, format: painterOf(device).format, alphaMode: 'premultiplied' });
  configuredWith.set(context, device);
  return context.getCurrentTexture();
}

function encodePainting(device: GPUDevice, target: GPUTexture, elements: GPUBuffer, style: Style): GPUCommandBuffer {
  const { pipeline, settings, extremes } = painterOf(device);
  const resources = [settings, elements, extremes];
  const encoder = device.createCommandEncoder();
  if (style.kind === 'depth' && !style.range) {
    encoder.clearBuffer(extremes);
    dispatch(encoder, extremesPipeline(device), bind(device, extremesPipeline(device), resources), EXTREMES_GROUPS);
  }
  const pass = encoder.beginRenderPass({
    colorAttachments: [{ view: target.createView(), loadOp: 'clear', storeOp: 'store' }],
  });
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, bind(device, pipeline, resources));
  pass.draw(3);
  pass.end();
  return encoder.finish();
}

export function drawOnGpu(
  device: GPUDevice,
  canvas: HTMLCanvasElement | OffscreenCanvas,
  output: Output,
  view: View,
  style: Style,
): void {
  const isResident = output.location === 'gpu-buffer';
  if (isResident && !STORED_TYPES.includes(output.type))
    throw new TypeError(`a ${output.type} tensor cannot be drawn from a GPU`);
  const target = nextTexture(device, canvas);
  const elements = isResident
    ? (output.gpuBuffer as GPUBuffer)
    : upload(device, new Float32Array(numbersOf(output)), BUFFER.storage);
  const stored = { type: isResident ? output.type : 'float32', dims: output.dims };
  device.queue.writeBuffer(painterOf(device).settings, 0, settingsOf(stored, view, style));
  device.queue.submit([encodePainting(device, target, elements, style)]);
  if (!isResident) elements.destroy();
}
