// Checks of dunlin/media and Tensor.fromImage that need a page. Each gets a GPUDevice.
import { InferenceSession, Tensor } from 'dunlin';
import { CLASS_PALETTE, draw, openImage, toTensor } from 'dunlin/media';
import { expectClose, expectEqual, expectError } from '../support/expect.mjs';
import { watchReadBacks } from './read-backs.mjs';
import { compareWithReferences, FOLDER } from './references.mjs';

const read = async (name) => (await fetch(`/${FOLDER}/${name}`)).arrayBuffer();

async function imageOf(bytes) {
  const image = Object.assign(new Image(5, 5), { src: URL.createObjectURL(new Blob([bytes])) });
  await image.decode();
  return image;
}

function canvasOf(
  picture,
  width = picture.naturalWidth ?? picture.width,
  height = picture.naturalHeight ?? picture.height,
) {
  const canvas = Object.assign(document.createElement('canvas'), { width, height });
  canvas.getContext('2d').drawImage(picture, 0, 0, width, height);
  return canvas;
}

const pixelsOf = (canvas) => canvasOf(canvas).getContext('2d').getImageData(0, 0, canvas.width, canvas.height);

async function videoOf(canvas) {
  const video = Object.assign(document.createElement('video'), { srcObject: canvas.captureStream(), muted: true });
  canvas.getContext('2d').drawImage(canvas, 0, 0);
  await video.play();
  return video;
}

const frameOf = ({ data, width, height }) =>
  new VideoFrame(data, { format: 'RGBA', codedWidth: width, codedHeight: height, timestamp: 0 });

const SOURCES = {
  image: imageOf,
  bitmap: (bytes) => createImageBitmap(new Blob([bytes])),
  canvas: async (bytes) => canvasOf(await imageOf(bytes)),
  ImageData: async (bytes) => pixelsOf(canvasOf(await imageOf(bytes))),
  VideoFrame: async (bytes) => frameOf(await SOURCES.ImageData(bytes)),
  raster: async (bytes) => (await openImage(bytes)).read(),
};

function drawn(tensor, options) {
  const canvas = document.createElement('canvas');
  draw(canvas, tensor, options);
  return pixelsOf(canvas);
}

function onGpu(device, { type, dims, data }) {
  const size = 4 * Math.ceil(data.byteLength / 4);
  const gpuBuffer = device.createBuffer({ size, usage: GPUBufferUsage.STORAGE, mappedAtCreation: true });
  new Uint8Array(gpuBuffer.getMappedRange()).set(new Uint8Array(data.buffer));
  gpuBuffer.unmap();
  return Tensor.fromGpuBuffer(gpuBuffer, { dataType: type, dims });
}

const largestDifference = (a, b) => a.reduce((most, value, i) => Math.max(most, Math.abs(value - b[i])), 0);
const row = (type, Type, channels, values) => ({
  type,
  dims: [1, channels, 1, values.length / channels],
  data: Type.from(values),
});
const reals = (channels, ...values) => row('float32', Float32Array, channels, values);
const [CLEAR, FIRST, SECOND] = [
  [0, 0, 0, 0],
  [...CLASS_PALETTE[1], 255],
  [...CLASS_PALETTE[2], 255],
];
const GREYS = {
  as: 'depth',
  palette: [
    [0, 0, 0],
    [255, 255, 255],
  ],
};
const grey = (level) => [level, level, level, 255];

/** A tensor, the options of `draw`, and its pixels. */
const DRAWINGS = [
  [reals(1, 0, 0.2, 2), {}, [grey(0), grey(51), grey(255)]],
  [reals(3, -1, 0.2, 1), { mean: 0.5, std: 0.5, channels: 'bgr' }, [[255, 153, 0, 255]]],
  [
    { type: 'uint8', dims: [1, 1, 2, 3], data: Uint8Array.of(1, 2, 3, 4, 5, 6) },
    { layout: 'NHWC' },
    [
      [1, 2, 3, 255],
      [4, 5, 6, 255],
    ],
  ],
  [reals(1, 0.4, 0.6, -Infinity), { as: 'mask' }, [CLEAR, FIRST, CLEAR]],
  [reals(1, 0.4), { as: 'mask', threshold: 0, palette: [[255, 0, 0]], opacity: 0.2 }, [[255, 0, 0, 51]]],
  [row('float16', Uint16Array, 1, [0x3c00, 0x3400, 0x3a00]), { as: 'mask' }, [FIRST, CLEAR, FIRST]],
  [reals(3, 5, 0, 0, 5, 1, 0, 1, 1, 2), { as: 'classes' }, [CLEAR, FIRST, SECOND]],
  [row('int64', BigInt64Array, 1, [2n, 0n, 256n, -1n]), { as: 'classes' }, [SECOND, CLEAR, FIRST, CLEAR]],
  [row('bool', Uint8Array, 1, [1, 0]), { as: 'mask' }, [FIRST, CLEAR]],
  [reals(1, -7, -5, 3, Infinity, Number.NaN), GREYS, [grey(0), grey(51), grey(255), grey(255), CLEAR]],
  [reals(1, 2, 8), { ...GREYS, range: [10, 0] }, [grey(204), grey(51)]],
];

export const checks = {
  async 'each kind of picture agrees with Pillow and torchvision, on the CPU and on WebGPU'(device) {
    const worst = {};
    for (const [kind, open] of Object.entries(SOURCES)) {
      for (const more of [{}, { device }]) {
        const errors = await compareWithReferences(read, open, more).catch((error) =>
          Promise.reject(new Error(`${kind}, ${Object.keys(more)}: ${error.message}`)),
        );
        for (const [name, error] of Object.entries(errors)) worst[name] = Math.max(worst[name] ?? 0, error);
      }
    }
    return worst;
  },

  async 'a video gives its frame'(device) {
    const canvas = canvasOf(await imageOf(await read('opaque.png')), 64, 48);
    const [video, options] = [await videoOf(canvas), { width: 9, height: 7 }];
    for (const more of [{}, { device }])
      expectClose(
        await toTensor(video, { ...options, ...more }).tensor.getData(),
        toTensor(canvas, options).tensor.data,
        0.02,
      );
    await expectError((async () => toTensor(document.createElement('video')))(), /has not loaded yet/);
  },

  async 'the GPU packs each type and layout as the CPU does'(device) {
    const picture = await SOURCES.bitmap(await read('opaque.png'));
    for (const form of [
      { type: 'uint8', layout: 'NHWC', channels: 'bgr' },
      { type: 'float16', channels: [2], window: [200, 50] },
      { type: 'uint8', channels: [0, 1, 2, 1], multiple: 8, fit: 'letterbox' },
      { type: 'uint8', channels: [0, 1, 2, 1, 0] },
    ]) {
      const [cpu, gpu] = [{}, { device }].map(
        (more) => toTensor(picture, { width: 13, height: 11, ...form, ...more }).tensor,
      );
      const data = await gpu.getData();
      expectEqual([gpu.dims, data.length, largestDifference(cpu.data, data) <= 1], [cpu.dims, cpu.data.length, true]);
    }
  },

  async 'a tensor keeps its elements until it is disposed'(device) {
    const dot = (red, width = 1) =>
      toTensor(new ImageData(Uint8ClampedArray.of(red, 0, 0, 255), 1), { width, type: 'uint8', channels: [0], device })
        .tensor;
    const [first, second] = [dot(1), dot(2)];
    const { gpuBuffer } = second;
    second.dispose();
    expectEqual(dot(3).gpuBuffer === gpuBuffer, true);
    for (let width = 2; width < 9; width++) dot(4, width);
    expectEqual(await first.getData(), [1]);
    await expectError(second.getData(), /disposed/);
  },

  'pictures, masks, classes and depths are drawn, from the CPU and from the GPU'(device) {
    for (const [tensor, options, pixels] of DRAWINGS) {
      for (const [each, more] of [[tensor], [tensor, { device }], [onGpu(device, tensor), { device }]])
        expectEqual([options, drawn(each, { ...options, ...more }).data], [options, pixels.flat()]);
    }
  },

  async "an output of any size is drawn back on the source's pixels"(device) {
    const source = Object.assign(document.createElement('canvas'), { width: 48, height: 24 });
    source.getContext('2d').fillRect(16, 8, 12, 8);
    const expected = pixelsOf(source).data.filter((_, i) => i % 4 === 3);
    for (const fitting of [
      { fit: 'letterbox', width: 24, height: 24 },
      { fit: 'crop', width: 12, height: 12 },
      { region: { x: 12, y: 4, width: 20, height: 16 }, multiple: 7 },
    ]) {
      for (const more of [{}, { device }]) {
        const { tensor, mapping } = toTensor(source, {
          ...fitting,
          ...more,
          channels: 'grey',
          window: [255, 0],
          fill: 255,
          filter: 'nearest',
        });
        const { width, data } = drawn(tensor, { as: 'mask', mapping, ...more });
        expectEqual([fitting, width, data.filter((_, i) => i % 4 === 3)], [fitting, 48, expected]);
      }
    }
  },

  async 'a frame goes through a model and onto a canvas with no read-back'(device) {
    const options = { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' };
    const session = await InferenceSession.create('/examples/camera/filters.onnx', options);
    const video = await videoOf(canvasOf(await imageOf(await read('opaque.png')), 128, 72));
    const canvas = document.createElement('canvas');
    const answer = async (more) => {
      const { tensor, mapping } = toTensor(video, { width: 64, ...more });
      const { edges, detail } = await session.run({ picture: tensor });
      draw(canvas, detail, { as: 'depth', mapping, device });
      draw(canvas, edges, { as: 'mask', mapping, device });
      return edges;
    };
    const readBacks = watchReadBacks();
    const edges = await answer({ device });
    expectEqual(readBacks.splice(0), []);
    const covered = pixelsOf(canvas).data.filter((alpha, i) => i % 4 === 3 && alpha).length / (128 * 72);
    expectEqual(covered > 0.1 && covered < 0.9, true);
    readBacks.length = 0;
    // The watch does see the two that the CPU's way makes.
    expectClose(await (await answer({})).getData(), await edges.getData(), 0.1);
    expectEqual([...new Set(readBacks)], ['getImageData', 'mapAsync']);
  },

  async 'Tensor.fromImage takes a video, a VideoFrame and a canvas, and resizes each kind'() {
    const canvas = Object.assign(document.createElement('canvas'), { width: 64, height: 32 });
    for (const [fillStyle, x] of [
      ['#f00', 0],
      ['#00f', 32],
    ])
      Object.assign(canvas.getContext('2d'), { fillStyle }).fillRect(x, 0, 32, 32);
    const image = Object.assign(new Image(), { src: canvas.toDataURL() });
    await image.decode();
    const pictures = [
      await videoOf(canvas),
      new VideoFrame(canvas, { timestamp: 0 }),
      canvas,
      await createImageBitmap(canvas),
      pixelsOf(canvas),
      image.src,
      image,
    ];
    for (const picture of pictures) {
      const channels = picture === image ? 4 : 3;
      const { dims, data } = await Tensor.fromImage(picture, { resizedWidth: 4, resizedHeight: 1 });
      expectEqual(
        [dims, data.slice(0, 12).map(Math.round)],
        [
          [1, channels, 1, 4],
          [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1],
        ],
      );
      expectEqual((await Tensor.fromImage(picture)).dims, [1, channels, 32, 64]);
    }
    await expectError(Tensor.fromImage('data:image/png,'), /cannot load/);
  },
};
