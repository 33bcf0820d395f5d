// The part of media.mjs that runs in the page.
import { env, InferenceSession } from '../dist/dunlin.mjs';
import { draw, toTensor } from '../dist/media/media.js';
import { watchReadBacks } from '../tests/media/read-backs.mjs';
import { calibrate } from '../tests/support/tuning.mjs';

const WARM_UP = 3;
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];
const newCanvas = () => document.body.appendChild(document.createElement('canvas'));

/** A new frame in the CPU's memory, in the format that cameras give, so its upload is a part of the time. */
function frameOf({ width, height }, stripe) {
  const planes = new Uint8Array(1.5 * width * height).fill(128);
  for (let i = 0; i < width * height; i++) planes[i] = Math.floor((i % width) / stripe) % 2 ? 200 : 40;
  return new VideoFrame(planes, { format: 'NV12', codedWidth: width, codedHeight: height, timestamp: 0 });
}

function shareCovered(canvas) {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
  context.drawImage(canvas, 0, 0);
  const { data } = context.getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((alpha, i) => i % 4 === 3 && alpha).length / (data.length / 4);
}

/** What any page pays: the browser's copy of a frame to a texture, and a pass that clears a canvas of its size. */
function bareCopyAndClear(device, { width, height }) {
  const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT;
  const texture = device.createTexture({ size: [width, height], format: 'rgba8unorm', usage });
  const context = Object.assign(newCanvas(), { width, height }).getContext('webgpu');
  context.configure({ device, format: navigator.gpu.getPreferredCanvasFormat(), alphaMode: 'premultiplied' });
  return async (source, between) => {
    device.queue.copyExternalImageToTexture({ source }, { texture }, [width, height]);
    const result = await between();
    const [encoder, view] = [device.createCommandEncoder(), context.getCurrentTexture().createView()];
    encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] }).end();
    device.queue.submit([encoder.finish()]);
    return result;
  };
}

/**
 * Takes turns between the model alone, on a tensor that is already there; the same between a bare copy and a bare
 * clear; and the whole way from a frame to a mask.
 */
export async function measure({ frameSize, inputWidth, frames }) {
  const options = { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' };
  const session = await InferenceSession.create('/examples/camera/filters.onnx', options);
  await calibrate({ InferenceSession }); // or it would be measured among the frames
  const [device, canvas] = [await env.webgpu.device, newCanvas()];
  const prepare = (frame) => toTensor(frame, { width: inputWidth, device });
  const infer = async (picture) => (await session.run({ picture }, ['edges'])).edges;
  const whole = async (frame) => {
    const { tensor, mapping } = prepare(frame);
    const edges = await infer(tensor).finally(() => tensor.dispose());
    draw(canvas, edges, { as: 'mask', mapping, device });
    return edges;
  };
  const timed = async (work) => {
    const start = performance.now();
    (await work()).dispose();
    await device.queue.onSubmittedWorkDone();
    return performance.now() - start;
  };

  const still = frameOf(frameSize, 32);
  const [resident, readBacks, around] = [prepare(still).tensor, watchReadBacks(), bareCopyAndClear(device, frameSize)];
  const ways = [() => infer(resident), (frame) => around(frame, () => infer(resident)), whole];
  const times = ways.map(() => []);
  for (let i = 0; i < WARM_UP + frames; i++) {
    for (const [k, way] of ways.entries()) {
      const frame = frameOf(frameSize, 24 + (i % 16));
      await new Promise(requestAnimationFrame);
      times[k].push(await timed(() => way(frame)));
      frame.close();
    }
  }
  const count = readBacks.length;
  await whole(still).finally(() => still.close());
  const { vendor, architecture, isFallbackAdapter } = device.adapterInfo;
  const [modelMs, bareMs, wholeMs] = times.map((all) => median(all.slice(WARM_UP)));
  return {
    adapter: `${vendor} ${architecture}`,
    isFallbackAdapter,
    modelMs,
    bareMs,
    wholeMs,
    readBacks: count,
    covered: shareCovered(canvas),
  };
}
