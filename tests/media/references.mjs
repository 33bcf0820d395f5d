// Holds toTensor to Pillow and torchvision (make_references.py), in Node and in pages.
import { openImage, toTensor } from 'dunlin/media';
import { expectEqual } from '../support/expect.mjs';

export const FOLDER = 'tests/media/references';

/** In levels of 255. Pillow rounds to bytes after each step, and JPEG decoders may differ in their last bit. */
function toleranceOf(name, picture) {
  if (name.startsWith('torchvision')) return 0.01;
  return picture === 'opaque.png' ? 1.25 : 2;
}

/** `read` gives a file's bytes, and `open` makes a picture of them. Gives the largest error of each case. */
export async function compareWithReferences(read, open, more = {}) {
  const cases = JSON.parse(new TextDecoder().decode(await read('cases.json')));
  const errors = {};
  for (const [name, { picture, options }] of Object.entries(cases)) {
    const { channels, width, height } = await (await openImage(await read(`${name}.tif`))).read();
    const { tensor } = toTensor(await open(await read(picture)), { ...options, ...more });
    expectEqual(
      [name, tensor.dims, tensor.location],
      [name, [1, channels.length, height, width], more.device ? 'gpu-buffer' : 'cpu'],
    );
    const data = await tensor.getData();
    const inLevels = (plane, channel) =>
      Array.from(
        plane,
        (value, i) => 255 * (options.std?.[channel] ?? 1) * Math.abs(value - data[channel * plane.length + i]),
      );
    errors[name] = Math.max(...channels.flatMap(inLevels));
    if (!(errors[name] <= toleranceOf(name, picture))) throw new Error(`${name} is off by ${errors[name]} levels`);
  }
  return errors;
}
