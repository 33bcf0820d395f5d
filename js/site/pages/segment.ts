// The page of a segmentation model: it lays the mask over a picture or the camera, and saves it.
import { env } from '../../index.js';
import { CLASS_PALETTE, encodePng, encodeTiff, type ImageFile, type Picture, type Raster } from '../../media/index.js';
import type { Segmenter } from '../manifest.js';
import { formatTime } from '../samples.js';
import { isTrainedDepth, windowFor } from '../segmentation.js';
import { openCamera } from './camera.js';
import { onFile, openPicture, saveAs } from './files.js';
import { segment, segmentLive } from './segmenting.js';
import { enqueue, part, pause, type Session, say, settings, start } from './shell.js';
import { canvasOf, clearStage, showLayers, showLegend, showMask, showPicture, wireControls } from './stage.js';

/** Finding a frame's own contrast reads it on the CPU, so that is done only now and then. */
const CONTRAST_MS = 1000;

const segmenter = settings.segmenter as Segmenter;
const slider = part<HTMLInputElement>('slice');

let opening: Promise<Session>;
let shown: { file: ImageFile; stem: string; labels?: Raster } | undefined;
let isLive = false;

function contrastOf(picture: Picture, maxValue: number) {
  const isAutomatic = part<HTMLSelectElement>('contrast').value === 'auto';
  part('contrasts').hidden = !isTrainedDepth(segmenter, maxValue);
  return windowFor(picture, maxValue, isAutomatic ? { ...segmenter, maxValue: Number.NaN } : segmenter);
}

function setLabels(labels?: Raster): void {
  if (shown) shown.labels = labels;
  part<HTMLButtonElement>('save').disabled = !labels;
  part('save-stack').hidden = part('slices').hidden = (shown?.file.slices ?? 1) === 1;
  showLegend(segmenter.classes, labels);
}

function describe({ width, height, maxValue }: Raster, slices: number): string {
  const isOtherDepth = segmenter.window && !isTrainedDepth(segmenter, maxValue);
  const parts = [
    `${width} × ${height}`,
    slices > 1 && `slice ${slider.valueAsNumber + 1} of ${slices}`,
    isOtherDepth && 'its own contrast, since the training had another bit depth',
  ];
  return parts.filter(Boolean).join(' · ');
}

/** The options' own message names an option, which a visitor does not have. */
function checkChannels({ channels: { length } }: Raster): void {
  const { channels } = segmenter;
  const needed = Array.isArray(channels)
    ? Math.max(...channels) + 1
    : length === 2 && /rgb|bgr/.test(String(channels))
      ? 3
      : 1;
  if (length < needed) throw new Error(`the model needs a picture of ${needed} channels, and this one has ${length}`);
}

async function showSlice(): Promise<void> {
  if (!shown) return;
  setLabels();
  const raster = await shown.file.read(slider.valueAsNumber);
  checkChannels(raster);
  const window = contrastOf(raster, raster.maxValue);
  showPicture(raster, { channels: segmenter.channels, window });
  part('caption').textContent = describe(raster, shown.file.slices);
  const session = await opening;
  say('Finding the mask…');
  await pause();
  const started = performance.now();
  const labels = await segment(session, segmenter, raster, window, ({ done, total }) => {
    if (done < total) say(`Finding the mask: ${done} of ${total} tiles…`);
  });
  part('time').textContent = formatTime(performance.now() - started);
  showMask(labels);
  setLabels(labels);
  say('Done.');
}

function forget(): void {
  shown = undefined;
  setLabels();
  clearStage();
}

async function show(source: File | string): Promise<void> {
  forget();
  say('Reading the picture…');
  const name = typeof source === 'string' ? 'sample' : source.name;
  shown = { file: await openPicture(source), stem: name.replace(/\.\w+$/, '') };
  Object.assign(slider, { max: shown.file.slices - 1, value: 0 });
  await showSlice();
}

async function saveMask(): Promise<void> {
  if (!shown?.labels) return;
  const { labels, stem, file } = shown;
  const slice = file.slices > 1 ? `-${slider.valueAsNumber + 1}` : '';
  saveAs(`${stem}${slice}-mask.png`, await encodePng(labels, labels.maxValue === 255 ? CLASS_PALETTE : undefined));
}

async function saveStack(): Promise<void> {
  if (!shown) return;
  const [{ file, stem }, masks] = [shown, [] as Raster[]];
  for (let slice = 0; slice < file.slices; slice++) {
    say(`Slice ${slice + 1} of ${file.slices}…`);
    await pause();
    const raster = await file.read(slice);
    masks.push(await segment(await opening, segmenter, raster, contrastOf(raster, raster.maxValue)));
  }
  saveAs(`${stem}-mask.tif`, await encodeTiff(masks));
  say('Done.');
}

/** Each frame is shown only with its own mask, so the two stay together however slow the model is. */
async function follow(capture: (canvas: HTMLCanvasElement) => void, frame: HTMLCanvasElement): Promise<void> {
  const session = await opening;
  let contrast: { window: ReturnType<typeof contrastOf>; at: number } | undefined;
  do {
    const started = performance.now();
    capture(frame);
    if (!contrast || started - contrast.at > CONTRAST_MS) contrast = { window: contrastOf(frame, 255), at: started };
    await segmentLive(session, segmenter, frame, contrast.window, canvasOf('live-mask'));
    Object.assign(canvasOf('picture'), { width: frame.width, height: frame.height })
      .getContext('2d')
      ?.drawImage(frame, 0, 0);
    showLayers('live-mask');
    part('time').textContent = formatTime(performance.now() - started);
    say('The camera is on.');
    await new Promise(requestAnimationFrame);
  } while (isLive);
}

function setLive(on: boolean): void {
  isLive = on;
  part('camera').textContent = on ? 'Take the picture' : 'Use the camera';
}

/** The last frame then stays, as a picture whose mask can be saved. */
async function useCamera(): Promise<void> {
  say('Starting the camera…');
  const [camera, frame] = [await openCamera(), document.createElement('canvas')];
  forget();
  await follow(camera.capture, frame).finally(camera.stop);
  const still = await new Promise<Blob | null>((resolve) => frame.toBlob(resolve));
  await show(new File([still as Blob], 'camera.png'));
}

function toggleCamera(): void {
  setLive(!isLive);
  if (isLive) enqueue(() => useCamera().finally(() => setLive(false)));
}

// A large picture takes a while, and the page should stay alive.
env.wasm.proxy = true;

start(
  async (session) => {
    opening = session;
    wireControls();
    setLabels();
    onFile((file) => {
      setLive(false);
      enqueue(() => show(file));
    });
    slider.onchange = part('contrast').onchange = () => enqueue(showSlice);
    part('save').onclick = () => enqueue(saveMask);
    part('save-stack').onclick = () => enqueue(saveStack);
    part('camera').onclick = toggleCamera;
    const { sample } = segmenter;
    await enqueue(async () => (sample ? show(sample) : opening.then(() => say('Open a picture, or use the camera.'))));
  },
  { preferredOutputLocation: 'gpu-buffer', memoryLimit: segmenter.memoryLimit },
);
