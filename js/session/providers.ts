// Picks the back end for a session from the `executionProviders` option.
import { BACKENDS, type BackendName } from '../base/backends.js';
import { checkKind } from '../base/checks.js';
import { warn } from '../base/env.js';
import type { SessionOptions } from '../base/options.js';
import { acquireGpu } from '../gpu/acquire.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { Host } from '../host/host.js';
import { ownThread, plainJavaScript } from '../host/own-thread.js';
import { wasmObstacle } from '../wasm/obstacle.js';
import { acquireWebGl } from '../webgl/context.js';
import { checkAnswer } from './probe.js';

const SOFTWARE_RENDERER = /swiftshader|llvmpipe|lavapipe|softpipe|software|basic render|\bwarp\b/i;

export interface PassedOver {
  name: string;
  reason: string;
}

export interface BackendStatus {
  name: BackendName;
  /** Whether `executionProviders` can name it. */
  available: boolean;
  /** Why `auto` would pass it over. */
  reason?: string;
}

/** @internal */
export interface Backend {
  name: BackendName;
  /** Where the core runs, which plans the work of a GPU too. */
  host: Host;
  gpu?: AnyGpu;
}

/** @internal */
export interface Choice extends Backend {
  passedOver: PassedOver[];
}

/** `among` narrows `auto`, for a compiled site that has the files of only some back ends. */
type Provider = { name: string; device?: GPUDevice; among?: BackendName[] };

async function open({ name, device }: Provider): Promise<Backend> {
  if (name === 'js' && 'ServiceWorkerGlobalScope' in globalThis) throw new Error('a service worker cannot import it');
  if (name === 'js') return { name, host: plainJavaScript };
  const obstacle = wasmObstacle();
  const host = obstacle ? plainJavaScript : ownThread;
  if (name === 'webgpu') return { name, host, gpu: await acquireGpu(device) };
  if (name === 'webgl') return { name, host, gpu: acquireWebGl() };
  if (name !== 'wasm' && name !== 'cpu') throw new Error('Dunlin has no such back end');
  if (obstacle) throw new Error(obstacle);
  return { name: 'wasm', host };
}

/** Throws unless `auto` may take it. The last resort goes unchecked, so that listing it downloads nothing. */
async function vet(backend: Backend): Promise<void> {
  const renderer = backend.gpu?.renderer ?? '';
  if (SOFTWARE_RENDERER.test(renderer)) throw new Error(`a software renderer is slower than the CPU: ${renderer}`);
  if (backend.name !== 'js') await checkAnswer(backend.host, backend.gpu);
}

const inWords = (list: PassedOver[]): string => list.map(({ name, reason }) => `"${name}" (${reason})`).join(', ');

/** @internal The first provider that is available. Passing over one that the caller named gets a warning. */
export async function chooseBackend({ executionProviders, logSeverityLevel }: SessionOptions): Promise<Choice> {
  checkKind('executionProviders', 'a list', !executionProviders || Array.isArray(executionProviders));
  const passedOver: PassedOver[] = [];
  const missed: PassedOver[] = [];
  for (const entry of executionProviders?.length ? executionProviders : ['wasm']) {
    const provider = (typeof entry === 'string' ? { name: entry } : entry) as Provider;
    const isAuto = provider.name === 'auto';
    for (const name of isAuto ? (provider.among ?? BACKENDS) : [provider.name]) {
      try {
        const backend = await open({ ...provider, name });
        if (isAuto) await vet(backend);
        if (missed.length) warn(`using "${name}", since ${inWords(missed)} is not available`, logSeverityLevel);
        return { ...backend, passedOver };
      } catch (error) {
        const reason = (error as Error).message;
        passedOver.push({ name, reason });
        if (!isAuto) missed.push({ name, reason });
      }
    }
  }
  throw new Error(`no available backend found among the executionProviders ${inWords(passedOver)}; try "auto"`);
}

/** What this browser offers, in the order in which `auto` tries them. */
export async function listBackends(): Promise<BackendStatus[]> {
  const statuses: BackendStatus[] = [];
  for (const name of BACKENDS) {
    const status: BackendStatus = { name, available: false };
    try {
      const backend = await open({ name });
      status.available = true;
      await vet(backend);
    } catch (error) {
      status.reason = (error as Error).message;
    }
    statuses.push(status);
  }
  return statuses;
}
