// From a source to a session's handler, and what is known of all sessions together.
import { checkKind, checkMemoryLimit, checkPrecision, checkWhole } from '../base/checks.js';
import { env } from '../base/env.js';
import type { SessionOptions } from '../base/options.js';
import type { Source } from '../base/sources.js';
import { pooledBytes } from '../gpu/buffers.js';
import { webGpuOf } from '../gpu/runner.js';
import type { Handler } from '../host/handler.js';
import type { Host } from '../host/host.js';
import { ownThread } from '../host/own-thread.js';
import { acquireModel } from '../load/jobs.js';
import { proxyHost, startedProxy } from '../proxy/client.js';
import { calibrate } from './calibration.js';
import { type Choice, chooseBackend } from './providers.js';

/** @internal Where a model is kept, and its sessions and trainers run. */
export const hostFor = async ({ name, host }: Choice): Promise<Host> =>
  env.wasm.proxy && name === 'wasm' ? proxyHost() : host;

/** @internal */
export async function openHandler(source: Source, options: SessionOptions): Promise<[Handler, Choice]> {
  for (const [name, size] of Object.entries(options.freeDimensionOverrides ?? {})) {
    checkWhole(`freeDimensionOverrides: "${name}"`, size, 0);
  }
  checkPrecision(options.precision);
  checkMemoryLimit(options.memoryLimit);
  const operators = Object.entries(options.operators ?? {});
  for (const [name, operator] of operators)
    checkKind(`operators: "${name}"`, 'a function', typeof operator === 'function');
  const choice = await chooseBackend(options);
  if (env.wasm.proxy && choice.name === 'wasm' && operators.length)
    throw new Error('operators cannot be used with env.wasm.proxy, since a function cannot be sent to a worker');
  const host = await hostFor(choice);
  const gpu = webGpuOf(choice.gpu);
  if (gpu) gpu.tuner.measure ??= () => calibrate(host, gpu);
  const shared = await acquireModel(host, source, options, gpu);
  try {
    return [await shared.model.createSession(choice.gpu, options, () => shared.release()), choice];
  } catch (error) {
    await shared.release();
    throw error;
  }
}

export interface MemoryUsage {
  /** The bytes that models, sessions and runs hold in WebAssembly memory. */
  cpuBytes: number;
  /** The size of those memories, free space included. */
  reservedBytes: number;
  /** The bytes of Dunlin's GPU buffers and textures, pooled ones included. */
  gpuBytes: number;
}

/** The memory that all sessions hold at this moment. */
export async function memoryUsage(): Promise<MemoryUsage> {
  const hosts = new Set([ownThread, (await startedProxy()) ?? ownThread]);
  const total = { cpuBytes: 0, reservedBytes: 0, gpuBytes: pooledBytes() };
  for (const host of hosts) {
    const { cpuBytes, reservedBytes } = await host.usage();
    total.cpuBytes += cpuBytes;
    total.reservedBytes += reservedBytes;
  }
  return total;
}
