// Checks of the command with arrays, pictures and folders.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openImage, toTensor } from 'dunlin/media';
import { commandIn } from '../support/command.mjs';
import { expectClose } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';
import { brightness, colours, identity, npy, withSegmentation } from './models.mjs';

const fixture = (name) => readFileSync(`tests/media/files/${name}`);
const reference = (name) => readFileSync(`tests/media/references/${name}`);

async function slicesIn(bytes) {
  const file = await openImage(bytes);
  return Promise.all(Array.from({ length: file.slices }, (_, slice) => file.read(slice)));
}

function workspace(t, files) {
  const folder = folderWith(t, files);
  return { folder, dunlin: commandIn(folder), written: (path) => slicesIn(readFileSync(join(folder, path))) };
}

const above = (samples, level) => Uint8Array.from(samples, (sample) => sample > level);

export const CHECKS = {
  'an array is cast, and given the axes that it lacks'(t) {
    const { dunlin } = workspace(t, {
      'm.onnx': identity('float32', ['batch', 1, 'height', 'width']),
      'well=A1.npy': npy('<u2', '(1, 2)', Uint16Array.of(7, 65535)),
      'A1.npy': npy('<f8', '(2, 1, 1)', Float64Array.of(0.5, 2)),
    });
    const { outputs, notes } = dunlin.json('run m.onnx well=A1.npy');
    assert.deepEqual(outputs, [{ name: 'y', type: 'float32', dims: [1, 1, 1, 2], data: [7, 65535] }]);
    assert.deepEqual(notes, ['x: uint16 [1,2] is taken as float32 [1,1,1,2].']);
    assert.deepEqual(dunlin.json('run m.onnx x=A1.npy').outputs, [
      { name: 'y', type: 'float32', dims: [2, 1, 1, 1], data: [0.5, 2] },
    ]);
  },

  'an array that would lose a value, or fits in two ways, is refused'(t) {
    const { dunlin } = workspace(t, {
      'free.onnx': identity('float32', ['batch', 'channels', 'length']),
      'bytes.onnx': identity('uint8', [2, 3]),
      'x.npy': npy('<i8', '(2, 3)', BigInt64Array.of(0n, 1n, 2n, 3n, 256n, 5n)),
      'row.npy': npy('<f4', '(1,)', Float32Array.of(1)),
      'huge.npy': npy('<f8', '(1,)', Float64Array.of(1e39)),
    });
    dunlin.fails(/x\.npy: \[2,3\] could be \[1,2,3\] or \[2,1,3\]/, 'run free.onnx x.npy');
    dunlin.fails(/int64, and the model takes uint8, which cannot hold its 256/, 'run bytes.onnx x.npy');
    dunlin.fails(/cannot hold its 1e\+39/, 'run free.onnx huge.npy');
    dunlin.fails(/--mean is for pictures, and no input is one/, 'run free.onnx row.npy --mean 1');
    dunlin.fails(/no input "image"; it has "x"/, 'run bytes.onnx image=x.npy');
  },

  'an .npz feeds inputs by name, or in order'(t) {
    const ports = { a: ['float32', [1, 2]], b: ['float32', [1, 2]] };
    const { dunlin } = workspace(t, {
      'm.onnx': model({ inputs: ports, outputs: { y: ['float32'] }, nodes: [node('Sub', ['a', 'b'], ['y'])] }),
      'other.onnx': identity('float32', [2]),
      'named.npz': fixture('named.npz'),
      'unnamed.NPZ': fixture('unnamed.npz'),
    });
    for (const file of ['named.npz', 'unnamed.NPZ'])
      assert.deepEqual(dunlin.json('run m.onnx', file).outputs[0].data, [-8.5, -17.5]);
    dunlin.fails(/none of its arrays \(b, note, a\) is named as an input is \(x\)/, 'run other.onnx named.npz');
  },

  async 'a JPEG and a PNG are prepared as Pillow prepares them'(t) {
    const { dunlin, written } = workspace(t, {
      'first.onnx': identity('float32', [1, 3, 23, 17]),
      'last.onnx': identity('uint8', ['batch', 'height', 'width', 3]),
      'turned.jpg': reference('turned.jpg'),
      'opaque.png': reference('opaque.png'),
    });
    const [{ channels }] = await slicesIn(reference('pillow-turned.tif'));
    const expected = channels.flatMap((plane) => Array.from(plane, (value) => (255 * value - 100) / 2));
    expectClose(dunlin.json('run first.onnx turned.jpg --scale 1 --mean 100 --std 2').outputs[0].data, expected, 0.02);
    dunlin.text('run last.onnx opaque.png --out out --format png');
    assert.deepEqual(await written('out/y.png'), await slicesIn(reference('opaque.png')));
  },

  async 'a stack is run a slice at a time, or whole by a model of volumes'(t) {
    const { dunlin, written } = workspace(t, {
      'plane.onnx': identity('float32', [1, 2, 'height', 'width']),
      'volume.onnx': identity('uint16', [1, 2, 'depth', 'height', 'width']),
      'colours.onnx': colours(),
      'stack.tif': fixture('imagej.tif'),
    });
    const slices = await slicesIn(fixture('imagej.tif'));
    assert.deepEqual(
      dunlin.json('run volume.onnx stack.tif --out out --format tiff').outputs[0].dims,
      [1, 2, 3, 13, 19],
    );
    assert.deepEqual(await written('out/y.tiff'), slices);
    assert.deepEqual(dunlin.json('run plane.onnx stack.tif --out out --format tiff').outputs[0].dims, [3, 2, 13, 19]);
    const planes = (await written('out/y.tiff')).map(({ channels }) => channels.flatMap((plane) => [...plane]));
    assert.deepEqual(
      planes,
      slices.map((slice) => [...toTensor(slice, { channels: [0, 1] }).tensor.data]),
    );
    dunlin.fails(/one slice of 1 or 3 channels, not \[3,2,13,19\]/, 'run plane.onnx stack.tif --out out --format png');
    dunlin.fails(
      /has 2 channel\(s\), and the model takes 3: choose them with --channels/,
      'run colours.onnx stack.tif',
    );
  },

  async 'a folder of pictures becomes a folder of masks, although one of them is bad'(t) {
    const { folder, dunlin, written } = workspace(t, {
      'm.onnx': withSegmentation(brightness(), { channels: [0], window: [0, 40001], multiple: 2, threshold: 0 }),
      'wells/10.TIF': fixture('pages.tif'),
      'wells/2.png': fixture('grey16.png'),
      'wells/1.png': fixture('grey16.png').subarray(0, 60),
      'wells/._2.png': 'a hidden file',
      'wells/notes.txt': 'no picture',
    });
    dunlin.fails(/1: cannot read wells.1\.png: the picture is damaged/, 'run m.onnx wells --task segment --out out');
    assert.deepEqual(readdirSync(join(folder, 'out/mask')), ['10.tiff', '2.png']);
    const masks = (await slicesIn(fixture('pages.tif'))).map(({ channels }) => above(channels[0], 20000));
    assert.deepEqual((await written('out/mask/2.png'))[0].indices, masks[0]);
    assert.deepEqual(
      (await written('out/mask/10.tiff')).map(({ channels }) => channels[0]),
      masks,
    );
  },

  'two directories are paired by the names of their files'(t) {
    const one = (value) => npy('<f4', '(1,)', Float32Array.of(value));
    const { dunlin } = workspace(t, {
      'm.onnx': model({
        inputs: { a: ['float32'], b: ['float32'] },
        outputs: { y: ['float32'] },
        nodes: [node('Sub', ['a', 'b'], ['y'])],
      }),
      ...{ 'a/9.npy': one(9), 'a/10.npy': one(10), 'b/9.npy': one(1), 'b/10.npy': one(4), 'c/9.npy': one(0) },
    });
    assert.equal(dunlin.text('run m.onnx a b'), '9   y  float32  [1]  8\n10  y  float32  [1]  6\n');
    dunlin.fails(/c has no file named 10/, 'run m.onnx a c');
  },

  "a segmenter's settings come from its model, and flags override them"(t) {
    const stated = {
      channels: [1],
      window: [5, 900],
      maxValue: 65535,
      multiple: 64,
      threshold: 0.1,
      classes: ['none', 'cell'],
    };
    const { dunlin } = workspace(t, {
      'stated.onnx': withSegmentation(brightness(), stated),
      'bare.onnx': brightness(),
      'one.txt': 'nucleus',
    });
    const settings = (line) => dunlin.json(`compile ${line} --out site --backend js`).segmenter;
    const form = { layout: 'NCHW', outputLayout: 'NCHW', type: 'float32', memoryLimit: 256e6 };
    assert.deepEqual(settings('stated.onnx'), { ...stated, ...form });
    assert.deepEqual(settings('stated.onnx --task segment --percentiles 1,99 --threshold 0 --labels one.txt'), {
      ...form,
      channels: [1],
      percentiles: [1, 99],
      multiple: 64,
      threshold: 0,
      classes: ['background', 'nucleus'],
    });
    assert.deepEqual(settings('bare.onnx --task segment'), {
      ...form,
      channels: 'grey',
      multiple: 32,
      threshold: 0,
      classes: ['background', 'foreground'],
    });
  },

  'a model that cannot segment as asked is refused'(t) {
    const cropping = model({
      inputs: { x: ['float32', [1, 1, 20, 20]] },
      outputs: { y: ['float32'] },
      nodes: [node('MaxPool', ['x'], ['y'], { kernel_shape: [3, 3] })],
    });
    const { dunlin } = workspace(t, {
      'bare.onnx': brightness(),
      'crops.onnx': cropping,
      'colours.onnx': colours(),
      'wrong.onnx': withSegmentation(brightness(), { window: [3, 3] }),
      'list.onnx': withSegmentation(brightness(), []),
      'three.txt': 'a\nb\nc',
    });
    for (const [line, cause] of [
      ['crops.onnx --task segment', /18 x 18 for a picture of 20 x 20, so it crops the border/],
      ['colours.onnx --task segment', /needs a first output of .*, not \[1,3\]/],
      ['bare.onnx --task segment --channels rgb', /channels chosen are 3, and the model takes 1/],
      ['bare.onnx --task segment --labels three.txt', /3 names, but the model has 2 classes/],
      ['bare.onnx --window 0,9', /--window needs --task segment/],
      ['wrong.onnx', /window must be two different numbers/],
      ['list.onnx', /dunlin\.segment is wrong: it is not an object/],
    ])
      dunlin.fails(cause, `compile ${line} --out site`);
  },
};
