// Reaches the tuning of the device that sessions use. Runs in browsers and in Node.
import { model, node } from './onnx.mjs';

const MODEL = model({ inputs: { x: ['float32'] }, outputs: { y: ['float32'] }, nodes: [node('Relu', ['x'], ['y'])] });

async function withHandler(dunlin, use, provider = 'webgpu') {
  const session = await dunlin.InferenceSession.create(MODEL, { executionProviders: [provider] });
  try {
    return await use(session.handler);
  } finally {
    await session.release();
  }
}

/** Measures the device now, even a software one. Resolves to `[options, busyThreads]`. */
export const calibrate = (dunlin, provider) => withHandler(dunlin, ({ tuner }) => tuner.calibrate(), provider);

/** As if an earlier visit had measured it. An older build has no tuner. */
export const remember = (dunlin, known) => withHandler(dunlin, ({ tuner }) => tuner && Object.assign(tuner, { known }));

export const offeredOptions = (dunlin) => withHandler(dunlin, ({ runner }) => runner.gpu.offeredOptions);

/** As `dn_gpu_option`. */
export const [LARGE_TILES, TILED_ATTENTION, WINOGRAD, SUBGROUPS, PACKED_DOTS, HALVES, SUBGROUP_MATRICES] = [
  1, 2, 4, 8, 16, 32, 64,
];
