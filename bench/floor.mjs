// The least time that one thread could take: a workload's arithmetic at the peak rate, or its weights at the
// speed of memory. Winograd's method does less arithmetic than is counted here, so a share can pass 100%.
import binaryen from 'binaryen';

const WORK = {
  'mobilenet-v1': { gflop: 1.14, megabytes: 17 },
  'mobilenet-v2': { gflop: 0.6, megabytes: 14 },
  'resnet-50': { gflop: 8.2, megabytes: 102 },
  clip: { gflop: 8.8, megabytes: 352 },
  minilm: { gflop: 2.9, megabytes: 43 },
  'unet-300': { gflop: 16.4, megabytes: 8 },
  'unet-556': { gflop: 69, megabytes: 8 },
  'whisper-encoder': { gflop: 87.4, megabytes: 82 },
  'vit-518': { gflop: 303, megabytes: 346 },
  'vae-decoder': { gflop: 2472, megabytes: 194 },
  'unet3d-96': { gflop: 94.9, megabytes: 6 },
  't5-step': { gflop: 0.08, megabytes: 154 },
};

const [SUMS, STREAMS, STREAM_BYTES] = [12, 4, 1 << 26];
const each = (count, text) => Array.from({ length: count }, (_, i) => text(i)).join(' ');

/** A function that takes `steps` down to 0 by `stride`, and replaces each sum with `next(i)` at each step. */
const loop = (name, count, stride, next) => `
  (func (export "${name}") (param $steps i32) (local $x v128) ${each(count, (i) => `(local $s${i} v128)`)}
    (local.set $x (v128.load (i32.const 0)))
    ${each(count, (i) => `(local.set $s${i} (v128.load (i32.const ${16 * i})))`)}
    (loop $again
      ${each(count, (i) => `(local.set $s${i} ${next(i)})`)}
      (br_if $again (local.tee $steps (i32.sub (local.get $steps) (i32.const ${stride})))))
    ${each(count, (i) => `(v128.store (i32.const ${1024 + 16 * i}) (local.get $s${i}))`)})`;

function probeModule() {
  const multiply = (i) => `(f32x4.relaxed_madd (local.get $x) (local.get $x) (local.get $s${i}))`;
  const place = `(i32.sub (i32.const ${STREAM_BYTES}) (local.get $steps))`;
  const read = (i) => `(v128.or (local.get $s${i}) (v128.load offset=${i * STREAM_BYTES} ${place}))`;
  const module = binaryen.parseText(`(module (memory (export "memory") ${(STREAMS * STREAM_BYTES) / 65536 + 1})
    ${loop('multiply', SUMS, 1, multiply)} ${loop('read', STREAMS, 64, read)})`);
  module.setFeatures(binaryen.Features.SIMD128 | binaryen.Features.RelaxedSIMD);
  return [...module.emitBinary()];
}

/** Measures both rates in the page, at their best. */
export function measureRates(page) {
  const job = { bytes: probeModule(), sums: SUMS, streams: STREAMS, streamBytes: STREAM_BYTES };
  return page.evaluate(async ({ bytes, sums, streams, streamBytes }) => {
    const { repeat } = await import('/bench/timing.mjs');
    const { exports } = (await WebAssembly.instantiate(Uint8Array.from(bytes))).instance;
    new Float32Array(exports.memory.buffer).fill(2 ** -20);
    const rate = async (run, amount) =>
      amount / Math.min(...(await repeat(run, { runs: 9, milliseconds: 2000 })).times) / 1e6;
    return {
      gflops: await rate(() => exports.multiply(2e6), 2e6 * sums * 8),
      gigabytes: await rate(() => exports.read(streamBytes), streams * streamBytes),
    };
  }, job);
}

/** NaN for a workload whose work is not listed. */
export function floorMs(workload, { gflops, gigabytes }) {
  return Math.max((1000 * WORK[workload]?.gflop) / gflops, WORK[workload]?.megabytes / gigabytes);
}
