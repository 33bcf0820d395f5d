// The GPU benchmark's workloads, and the engines that meet on each kind.
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findCases } from '../../tests/conformance/suite.mjs';
import { ROOT } from '../../tests/support/browser.mjs';
import { BASELINE, ENGINES, WEBGPU_PEERS } from '../engines.mjs';

// A workload has a `kind`, a `folder` and the make `target` that writes it. With `isApproximate`, its weights or its
// arithmetic have fewer bits than the reference's.
const shared = (name) => ({
  name,
  kind: 'network',
  folder: `.cache/workloads/${name}`,
  target: '.cache/workloads/.made',
});
const own = (name, kind = 'network') => {
  const folder = `.cache/gpu-workloads/${name}`;
  return { name, kind, folder, target: `${folder}/.made` };
};
const float16 = (name) => ({ ...own(`${name}-fp16`), target: own(name).target, isApproximate: true });
const decoder = (name) => ({ ...own(name, 'decoder'), isApproximate: true });
const training = (size) => ({ ...shared(`unet-${size}`), name: `train-unet-${size}`, kind: 'training', size });

const LARGE = ['whisper-encoder', 'vit-518', 'vae-decoder'];
const TINY_DECODERS = ['llama-tiny', 'qwen3.5-tiny', 'mixture-tiny'];

export const GROUPS = {
  small: ['mobilenet-v1', 'mobilenet-v2', 'resnet-50', 'clip', 'minilm', 'unet-300', 'unet-556', 't5-step'].map(shared),
  large: LARGE.map((name) => own(name)),
  'large-fp16': LARGE.map(float16),
  volume: [own('unet3d-96'), float16('unet3d-96')],
  decoders: ['llama-135m', 'llama-1.7b', 'qwen3.5-0.8b', 'mixture-2b'].map(decoder),
  training: [300, 556].map(training),
  untuned: ['efficientnet-b0', 'densenet-121', 'convnext-tiny', 'minilm-37'].map(shared),
  tiny: [own('unet3d-16'), float16('unet3d-16'), ...TINY_DECODERS.map(decoder)], // to try the benchmark itself
};

export const WORKLOADS = Object.entries(GROUPS).flatMap(([group, all]) => all.map((one) => ({ ...one, group })));

/** Adds what a page needs to know of the folder, which must have been made. */
export function withFiles(workload) {
  const files = readdirSync(join(ROOT, workload.folder));
  const asCase = findCases(dirname(workload.folder)).find(({ folder }) => folder === workload.folder);
  return { ...asCase, ...workload, files };
}

// An engine has a `page` in pages/, which is given its `script`. Its `role` is "peer" for those that set the standard
// of speed and of error, "other" for one that is only shown, and "dunlin" or "baseline". It sits out a workload
// that lacks the file which it `needs`.
const peers = (page) => Object.entries(WEBGPU_PEERS).map(([name, script]) => ({ name, role: 'peer', page, script }));
const dunlins = (page, suffix = '', more = {}) =>
  Object.entries({ dunlin: ENGINES.dunlin, baseline: BASELINE }).map(([role, script]) => ({
    name: role + suffix,
    role,
    page,
    script,
    ...more,
  }));

export const WLLAMA = 'bench/peers/node_modules/@wllama/wllama';
export const TFJS = 'bench/peers/node_modules/@tensorflow/tfjs';

export const ENGINES_BY_KIND = {
  network: [...peers('network'), ...dunlins('network')],
  decoder: [
    ...peers('decoder'),
    { name: 'wllama', role: 'other', page: 'wllama', script: `/${WLLAMA}/esm/index.js`, needs: 'model.gguf' },
    ...dunlins('decoder'),
    ...dunlins('decoder', '-generate', { usesGenerate: true }),
  ],
  training: [
    { name: 'tfjs', role: 'peer', page: 'training', script: '/bench/gpu/pages/tfjs.mjs' },
    ...dunlins('training'),
  ],
};
