// What an application asks of vad-web. Only the peer is given `binaries`.
import { MicVAD, NonRealTimeVAD } from '@ricky0123/vad-web';

const MODELS = '/tests/apps/node_modules/@ricky0123/vad-web/dist/';

const readSpeech = async () => new Float32Array(await (await fetch('/.cache/hub/speech/speech.raw')).arrayBuffer());

/** Each segment's start and end, in milliseconds. */
export async function segment({ binaries }) {
  const detector = await NonRealTimeVAD.new({
    modelURL: `${MODELS}silero_vad_legacy.onnx`,
    redemptionMs: 500,
    ortConfig: (ort) => binaries && Object.assign(ort.env.wasm, { wasmPaths: binaries }),
  });
  const segments = [];
  for await (const { start, end } of detector.run(await readSpeech(), 16000)) segments.push([start, end]);
  return segments;
}

/** Hands over the frames that a microphone would. Gives each one's probability, and the segments in frames. */
export async function listen({ binaries, model }) {
  const [probabilities, segments] = [[], []];
  const detector = await MicVAD.new({
    model,
    baseAssetPath: MODELS,
    onnxWASMBasePath: binaries ?? '/onnxruntime/',
    startOnLoad: false,
    redemptionMs: 500,
    onFrameProcessed: ({ isSpeech }) => probabilities.push(isSpeech),
    onSpeechStart: () => segments.push([probabilities.length]),
    onSpeechEnd: () => segments.at(-1).push(probabilities.length),
  });
  detector.frameProcessor.resume();
  const [speech, size] = [await readSpeech(), detector.frameSamples];
  for (let at = 0; at + size <= speech.length; at += size) await detector.processFrame(speech.slice(at, at + size));
  return { probabilities, segments };
}
