// The samples of media.md, in the form that scripts.mjs describes.
import { InferenceSession } from 'dunlin';
import { CLASS_PALETTE, openImage } from 'dunlin/media';
import { expectEqual } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';

const applying = (operator, output, attributes) =>
  model({
    opset: 17,
    inputs: { input: ['float32'] },
    outputs: { [output]: ['float32'] },
    nodes: [node(operator, ['input'], [output], attributes)],
  });

/** Black on the left, and green on the right. */
function halves() {
  const context = new OffscreenCanvas(8, 2).getContext('2d');
  context.fillRect(0, 0, 4, 2);
  Object.assign(context, { fillStyle: '#0f0' }).fillRect(4, 0, 4, 2);
  return { image: context.canvas, overlay: document.createElement('canvas') };
}

function expectRightHalf(overlay) {
  const context = new OffscreenCanvas(8, 2).getContext('2d', { willReadFrequently: true });
  context.drawImage(overlay, 0, 0);
  const isNear = (level, i) => Math.abs(level - CLASS_PALETTE[1][i]) < 2;
  const [left, right] = [1, 6].map((x) => context.getImageData(x, 0, 1, 1).data);
  expectEqual([overlay.width, left[3], right.slice(0, 3).every(isNear)], [8, 0, true]);
}

export const MEDIA_SCRIPTS = {
  'media.md: letterbox': {
    files: { 'model.onnx': applying('Identity', 'logits') },
    given: halves,
    check: ({ overlay }) => expectRightHalf(overlay),
  },

  'media.md: onFrame': {
    files: { 'model.onnx': applying('ReduceMax', 'mask', { axes: [1] }) },
    given: halves,
    async check({ onFrame, image, overlay }) {
      await onFrame(image);
      expectRightHalf(await createImageBitmap(await new Promise((resolve) => overlay.toBlob(resolve))));
    },
  },

  'media.md: stack.read': {
    given: async () => ({
      file: await (await fetch('/tests/media/files/pages.tif')).blob(),
      session: await InferenceSession.create(applying('Identity', 'logits')),
    }),
    async check({
      png,
      raster: {
        channels: [samples],
      },
    }) {
      const darkest = Math.min(...samples);
      expectEqual(
        (await (await openImage(png)).read()).channels[0],
        samples.map((sample) => sample > darkest),
      );
    },
  },
};
