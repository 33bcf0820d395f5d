// Runs a segmentation model, on a picture at its full resolution or on a camera's frame.
import { env, type InferenceSession, type Tensor } from '../../index.js';
import { draw, type Picture, type Raster, type TensorOptions, toLabels, toTensor } from '../../media/index.js';
import type { Segmenter } from '../manifest.js';
import type { Session } from './shell.js';

type Window = TensorOptions['window'];
type OnProgress = InferenceSession.RunOptions['onProgress'];

/** A frame is shrunk to this, for a model that takes any size. */
const LIVE_SIDE = 512;

async function predict(session: Session, picture: Picture, options: TensorOptions, onProgress?: OnProgress) {
  const { tensor, mapping } = toTensor(picture, options);
  const [input, output] = [session.inputNames[0], session.outputNames[0]] as [string, string];
  const results = await session.run({ [input]: tensor }, [output], { onProgress }).finally(() => tensor.dispose());
  return { scores: results[output] as Tensor, mapping };
}

/** It is prepared and read on the CPU, so that the back ends differ only in the model's own arithmetic. */
export async function segment(
  session: Session,
  segmenter: Segmenter,
  raster: Raster,
  window: Window,
  onProgress?: OnProgress,
): Promise<Raster> {
  const { scores, mapping } = await predict(session, raster, { ...segmenter, window }, onProgress);
  await scores.getData(true);
  return toLabels(scores, { mapping, layout: segmenter.outputLayout, threshold: segmenter.threshold });
}

/** On WebGPU the frame, the scores and the mask all stay on the GPU. */
export async function segmentLive(
  session: Session,
  segmenter: Segmenter,
  frame: HTMLCanvasElement,
  window: Window,
  canvas: HTMLCanvasElement,
): Promise<void> {
  const device = session.backend === 'webgpu' ? ((await env.webgpu.device) as GPUDevice) : undefined;
  const side = frame.width > frame.height ? 'width' : 'height';
  const size = !segmenter.width && !segmenter.height && { [side]: Math.min(frame[side], LIVE_SIDE) };
  const { scores, mapping } = await predict(session, frame, { ...segmenter, ...size, window, device });
  const { outputLayout: layout, threshold } = segmenter;
  draw(canvas, scores, { as: 'classes', mapping, layout, threshold, device });
  scores.dispose();
  // Nothing else waits for the GPU, and frames would pile up in its queue.
  await device?.queue.onSubmittedWorkDone();
}
