// Only compiled, never run: the names of types that programs take from onnxruntime-web, and Dunlin's own.
import type * as ort from 'dunlin';
import { InferenceSession, memoryUsage, modelCache } from 'dunlin';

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
