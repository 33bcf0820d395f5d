// What a segmenter's page shows: the picture as the model sees it, the mask over it, and the legend.
import { CLASS_PALETTE, draw, type Raster, type TensorOptions, toTensor } from '../../media/index.js';
import { make, part } from './shell.js';

/** Phones refuse a larger canvas. The mask that is saved has the picture's own size. */
const LARGEST_SIDE = 4096;

export const canvasOf = (id: 'picture' | 'mask' | 'live-mask'): HTMLCanvasElement => part(id);

function shownSize(raster: Raster): TensorOptions {
  const side = raster.width > raster.height ? 'width' : 'height';
  return { [side]: Math.min(raster[side], LARGEST_SIDE) };
}

/** Shows the picture's canvas, with one of the masks or none. */
export function showLayers(mask?: 'mask' | 'live-mask'): void {
  const { width, height } = canvasOf('picture');
  part('layers').style.setProperty('--width', String(width));
  part('layers').style.setProperty('--height', String(height));
  for (const id of ['mask', 'live-mask']) part(id).hidden = id !== mask;
  [part('layers').hidden, part('hint').hidden] = [false, true];
}

export function clearStage(): void {
  [part('layers').hidden, part('hint').hidden] = [true, false];
  part('caption').textContent = '';
}

export function showPicture(raster: Raster, { channels, window }: TensorOptions): void {
  draw(canvasOf('picture'), toTensor(raster, { channels, window, type: 'uint8', ...shownSize(raster) }).tensor);
  showLayers();
}

export function showMask(labels: Raster): void {
  const options = { channels: [0], scale: labels.maxValue, filter: 'nearest', ...shownSize(labels) } as const;
  const { dims, data } = toTensor(labels, options).tensor;
  draw(canvasOf('mask'), { type: 'uint16', dims, data: new Uint16Array(data.map(Math.round)) }, { as: 'classes' });
  showLayers('mask');
}

function sharesOf({ channels }: Raster): Map<number, number> {
  const labels = channels[0] as Uint16Array;
  const counts = new Float64Array(65536);
  for (let i = 0; i < labels.length; i++) (counts[labels[i] as number] as number)++;
  return new Map(
    [...counts.entries()].filter(([, count]) => count).map(([label, count]) => [label, count / labels.length]),
  );
}

/** With a mask, only the classes in it are listed, each with its share of the picture. */
export function showLegend(names: readonly string[], labels?: Raster): void {
  const shares = labels && sharesOf(labels);
  const listed = [...(shares ?? names).keys()].filter((label) => label > 0);
  const items = listed.map((label) => {
    const share = shares ? [make('b', `${(100 * (shares.get(label) as number)).toFixed(1)}%`)] : [];
    const item = make('li', make('span', names[label] ?? `class ${label}`), ...share);
    item.style.setProperty('--colour', `rgb(${CLASS_PALETTE[((label - 1) % 255) + 1]})`);
    return item;
  });
  part('legend').replaceChildren(...(items.length || !labels ? items : ['The model finds nothing here.']));
}

export function wireControls(): void {
  const [opacity, actualSize] = [part<HTMLInputElement>('opacity'), part<HTMLInputElement>('actual-size')];
  const apply = (): void => {
    part('layers').style.setProperty('--opacity', opacity.value);
    part('stage').classList.toggle('actual-size', actualSize.checked);
  };
  opacity.oninput = actualSize.oninput = apply;
  apply();
}
