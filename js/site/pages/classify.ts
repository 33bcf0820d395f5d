// The page of an image classifier.
import type { Tensor } from '../../index.js';
import { autoWindow, draw, type Raster, type TensorOptions, toTensor } from '../../media/index.js';
import type { Classifier, Input } from '../manifest.js';
import type { Feeds } from '../samples.js';
import { onFile, openPicture } from './files.js';
import { rank } from './scores.js';
import { enqueue, make, part, runAndTime, type Session, say, settings, start } from './shell.js';

const GUESSES_SHOWN = 5;

/**
 * Finds the ink and the paper of a drawing, and gives them the ends of the range that the model knows them at. The paper is
 * the median. A transparent one is made white or black, whichever shows the ink better.
 */
function asDrawing(raster: Raster, fitting: TensorOptions, paper: 'dark' | 'light'): TensorOptions {
  const [best] = [255, 0]
    .map((background) => {
      const { data } = toTensor(raster, { ...fitting, channels: 'grey', background, scale: raster.maxValue }).tensor;
      const levels = data.slice().sort();
      const [darkest, paper, lightest] = [levels[0], levels[levels.length >> 1], levels.at(-1)] as [
        number,
        number,
        number,
      ];
      return { background, paper, ink: paper - darkest > lightest - paper ? darkest : lightest };
    })
    .sort((a, b) => Math.abs(b.ink - b.paper) - Math.abs(a.ink - a.paper));
  if (!best || best.ink === best.paper) throw new Error('the picture is blank');
  return { background: best.background, window: paper === 'dark' ? [best.paper, best.ink] : [best.ink, best.paper] };
}

function optionsFor(raster: Raster, classifier: Classifier, type: string): TensorOptions {
  const { width, height, channelsLast, mean, std, scale, paper } = classifier;
  const fitting = { width, height, fit: 'crop' } as const;
  const channels = mean.length === 1 ? 'grey' : 'rgb';
  // A deep file seldom fills its range, and would be nearly black.
  const contrast = paper
    ? asDrawing(raster, fitting, paper)
    : raster.channels[0] instanceof Uint8Array
      ? {}
      : { window: autoWindow(raster, 'grey') };
  return {
    ...fitting,
    ...contrast,
    channels,
    mean,
    std,
    scale: 255 * scale,
    layout: channelsLast ? 'NHWC' : 'NCHW',
    type: type as 'float32',
  };
}

function showGuesses(scores: number[], classifier: Classifier): void {
  const [guesses, isProbability] = rank(scores, classifier);
  const rows = guesses.slice(0, GUESSES_SHOWN).map(({ label, score, share }) => {
    const row = make(
      'li',
      make('span', label),
      make('b', isProbability ? `${(100 * score).toFixed(1)}%` : score.toFixed(2)),
    );
    row.style.setProperty('--share', `${100 * share}%`);
    return row;
  });
  part('guesses').replaceChildren(...rows);
}

async function classify(session: Session, input: Input, classifier: Classifier, raster: Raster): Promise<Feeds> {
  const options = optionsFor(raster, classifier, input.type);
  const { tensor } = toTensor(raster, options);
  draw(part<HTMLCanvasElement>('picture'), tensor, { ...options, channels: 'rgb' });
  const feeds = { [input.name]: tensor } as unknown as Feeds;
  const output = (await session.run(feeds))[session.outputNames[0] as string] as Tensor;
  showGuesses([...(output.data as Float32Array)], classifier);
  return feeds;
}

start((opening) => {
  const classifier = settings.classifier as Classifier;
  const { width, height } = classifier;
  const take = (source: File | string | undefined): Promise<void> =>
    enqueue(async () => {
      const session = await opening;
      if (!source) return say('Choose a picture.');
      // The last answer must not stand beside an error.
      part('guesses').replaceChildren();
      Object.assign(part('picture'), { width, height });
      say('Reading the picture…');
      const raster = await (await openPicture(source)).read();
      await runAndTime(session, () => classify(session, settings.info.inputs[0] as Input, classifier, raster));
    });
  Object.assign(part('picture'), { width, height });
  onFile(take);
  part('address').onsubmit = (event) => {
    event.preventDefault();
    take(part<HTMLInputElement>('url').value.trim());
  };
  return take(classifier.sample);
});
