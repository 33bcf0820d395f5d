// The image that the page starts with, and a few strokes on it.
import { addPicture, labelsOf, setLabels } from './project.js';
import { paintLine } from './strokes.js';

const RADIUS = 4;

/** @type {{ label: number, points: import('./viewport.js').Point[] }[]} */
// biome-ignore format: a line a stroke
const STROKES = [
  { label: 1, points: [[8, 263], [21, 305]] },
  { label: 1, points: [[273, 89], [301, 140]] },
  { label: 3, points: [[34, 51], [93, 148], [170, 178]] },
  { label: 3, points: [[318, 34], [352, 131], [331, 212]] },
  { label: 3, points: [[64, 254], [98, 314]] },
  { label: 2, points: [[131, 237], [178, 318], [165, 394]] },
  { label: 2, points: [[229, 170], [233, 225], [293, 254]] },
  { label: 2, points: [[403, 51], [403, 212], [348, 297]] },
];

/** @param {string} url */
export async function download(url) {
  const response = await fetch(url).catch(({ message }) =>
    Promise.reject(new Error(`cannot fetch ${url}: ${message}`)),
  );
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return new File([await response.blob()], new URL(url, location.href).pathname.split('/').at(-1) ?? '');
}

export async function addSample() {
  const picture = await addPicture(await download('glands.jpg'), { isSample: true });
  const labels = labelsOf(picture);
  for (const { label, points } of STROKES) {
    for (let end = 1; end < points.length; end++)
      paintLine(labels, picture.facts, [points[end - 1], points[end]], { label, radius: RADIUS });
  }
  setLabels(picture, 0, labels);
  return picture;
}
