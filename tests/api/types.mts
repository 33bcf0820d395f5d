// Only compiled, never run: the names of types that programs take from onnxruntime-web, and Dunlin's own.
import type * as ort from 'dunlin';
import { env, GenerationContext, generate, InferenceSession, memoryUsage, modelCache, Tensor, Trainer } from 'dunlin';
import { draw, toTensor } from 'dunlin/media';

const provider: InferenceSession.WebGpuExecutionProviderOption = { name: 'webgpu' };
const file: ort.ExternalDataFileType = { path: 'weights.bin', data: new Uint8Array() };
const options: ort.InferenceSession.SessionOptions = { executionProviders: [provider], externalData: [file] };
const session: ort.InferenceSession = await InferenceSession.create('model.onnx', options);

export const backend: ort.BackendName = session.backend;
export const name: InferenceSession.ExecutionProviderName = 'wasm';
export const location: ort.OnnxValueDataLocation = 'gpu-buffer';
export const picture: ort.TensorFromImageDataOptions = { tensorFormat: 'RGB' };
export const usage: ort.MemoryUsage = await memoryUsage();
export const files: ort.CachedFile[] = await modelCache.list();

const plain = { type: 'bfloat16', dims: [1], data: Uint16Array.of(0x3f80) };
export const outputs: ort.Tensor[] = Object.values(await session.run({ plain }));
export const tokens = generate(session, [1], { feeds: { plain } });
const context = new GenerationContext(session);
export const scored: AsyncIterable<ort.ScoredToken> = generate(session, [1], { context, logProbs: 2 });
export const saved = new Blob([await context.save()]);
const trainer = await Trainer.create('model.onnx', { loss: 'mse' });
await trainer.step({ plain }, { target: plain });
export const exported = new Blob([await trainer.export()]);
const video = document.createElement('video');
export const frame: ort.Tensor = await Tensor.fromImage(video, { resizedWidth: 2, resizedHeight: 2 });
const { tensor, mapping } = toTensor(video, { device: await env.webgpu.device });
draw(document.createElement('canvas'), (await session.run({ tensor })).mask, { as: 'mask', mapping });
// @ts-expect-error: a feed has dims
await session.run({ plain: { type: 'float32', data: plain.data } });
