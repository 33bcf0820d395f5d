// dunlin/media reads the files that tifffile and Pillow wrote (tests/media/make_files.py), and its own.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { encodePng, encodeTiff, openImage } from 'dunlin/media';
import { seeded } from '../support/seeded.mjs';

const [WIDTH, HEIGHT] = [19, 13];
const bytesOf = (name) => readFileSync(`tests/media/files/${name}`);
const firstSlice = async (bytes) => (await openImage(bytes)).read();

function pattern(levels, Type, { slice = 0, channel = 0, height = HEIGHT } = {}) {
  const at = (x, y) => (x * 2099 + y * 5003 + channel * 7919 + slice * 104729) % levels;
  return Type.from({ length: WIDTH * height }, (_, i) => at(i % WIDTH, Math.floor(i / WIDTH)));
}

const GREY_16 = { levels: 65536, Type: Uint16Array, maxValue: 65535 };
const GREY_8 = { levels: 256, Type: Uint8Array, maxValue: 255 };
const BITS = { levels: 2, Type: Uint8Array, maxValue: 1 };
const FILES = {
  'grey16.png': GREY_16,
  'lzw.tif': GREY_16,
  'lzw-long.tif': { ...GREY_16, height: 300 },
  'lzw-repeats.tif': { ...GREY_8, levels: 2, height: 300 },
  'packbits.tif': GREY_16,
  'zstd.tif': GREY_16,
  'tiled-deflate.tif': GREY_16,
  'big-endian-predicted.tif': GREY_16,
  'big-endian-strips.tif': { ...GREY_8, height: 300 },
  'bigtiff.tif': GREY_16,
  'int16.tif': { levels: 65536, Type: Int16Array, maxValue: 32767 },
  'uint32.tif': { levels: 2 ** 32, Type: Uint32Array, maxValue: 2 ** 32 - 1 },
  'float32.tif': { levels: 65536, Type: Float32Array, maxValue: 1 },
  'planar.tif': { ...GREY_16, channels: 3 },
  'pages.tif': { ...GREY_16, slices: 5 },
  'imagej.tif': { ...GREY_16, slices: 3, channels: 2 },
  'ome.tif': { ...GREY_16, slices: 3, channels: 2 },
  'white-is-zero.tif': GREY_8,
  'bits.png': BITS,
  'bits.tif': BITS,
  'rgba.png': { ...GREY_8, channels: 3, hasAlpha: true },
  'rgba.tif': { ...GREY_8, channels: 3, hasAlpha: true },
  ...Object.fromEntries([2, 3, 4, 5, 6, 7, 8].map((orientation) => [`turned-${orientation}.png`, GREY_8])),
};

function expected({ levels, Type, maxValue, channels = 1, height = HEIGHT, hasAlpha }, slice) {
  const plane = (channel) => pattern(levels, Type, { slice, channel, height });
  const planes = Array.from({ length: channels }, (_, channel) => plane(channel));
  return { width: WIDTH, height, maxValue, channels: planes, ...(hasAlpha && { alpha: plane(channels) }) };
}

async function allSlices(bytes) {
  const file = await openImage(bytes);
  return Promise.all(Array.from({ length: file.slices }, (_, slice) => file.read(slice)));
}

for (const [name, form] of Object.entries(FILES)) {
  test(`${name} is read at its full depth, and comes back from a TIFF that is written`, async () => {
    const slices = await allSlices(bytesOf(name));
    assert.deepEqual(
      slices,
      Array.from({ length: form.slices ?? 1 }, (_, slice) => expected(form, slice)),
    );
    const planes = (rasters) => rasters.map(({ channels }) => channels);
    assert.deepEqual(planes(await allSlices(await encodeTiff(slices))), planes(slices));
  });
}

test('one SampleFormat serves all the samples of a pixel', async () => {
  const file = bytesOf('planar.tif');
  const firstEntry = file.readUInt32LE(4) + 2;
  const software = file.indexOf(Uint8Array.of(0x31, 0x01, 2, 0), firstEntry);
  file.set([0x53, 0x01, 3, 0, 1, 0, 0, 0, 2, 0, 0, 0], software); // the last tag becomes SampleFormat: signed
  assert.deepEqual(await firstSlice(file), expected({ ...FILES['int16.tif'], channels: 3 }, 0));
});

test('a palette gives its colours and its indices', async () => {
  const indices = pattern(4, Uint8Array);
  const colours = [0, 1, 2].map((channel) => indices.map((index) => 10 * index + channel));
  const palette = [0, 10, 20, 30].map((red) => [red, red + 1, red + 2]);
  const own = await encodePng({ width: WIDTH, height: HEIGHT, channels: [indices], maxValue: 255 }, palette);
  for (const bytes of [bytesOf('palette.png'), bytesOf('palette.tif'), own])
    assert.deepEqual(await firstSlice(bytes), {
      width: WIDTH,
      height: HEIGHT,
      channels: colours,
      indices,
      maxValue: 255,
    });
});

test('a PNG that is written keeps 16 bits and alpha, and refuses reals', async () => {
  for (const name of ['grey16.png', 'planar.tif', 'rgba.png']) {
    const raster = await firstSlice(new Blob([bytesOf(name)]));
    assert.deepEqual(await firstSlice(await encodePng(raster)), raster);
  }
  await assert.rejects(encodePng(await firstSlice(bytesOf('float32.tif'))), /8 or 16 bits: write a TIFF/);
});

test('a file that is cut off, huge, endless or no picture is refused with its cause', async () => {
  for (const name of ['grey16.png', 'lzw.tif', 'float32.tif', 'tiled-deflate.tif']) {
    const whole = bytesOf(name);
    for (const share of [0.05, 0.5, 0.9])
      await assert.rejects(
        firstSlice(whole.subarray(0, share * whole.length)),
        /damaged or cut off/,
        `${name} ${share}`,
      );
  }
  const huge = bytesOf('grey16.png').fill(1, 16, 24);
  await assert.rejects(firstSlice(huge), /16843009 x 16843009 pixels .* limit/);
  const endless = bytesOf('float32.tif');
  endless.writeUInt32LE(8, 10 + 12 * endless.readUInt16LE(8));
  await assert.rejects(firstSlice(endless), /pages form a loop/);
  await assert.rejects(firstSlice(bytesOf('big-endian-predicted.tif').fill(35, 31, 32)), /lacks some strips/);
  await assert.rejects(firstSlice(Buffer.from('id,name')), /not a PNG, JPEG or TIFF/);
  await assert.rejects((await openImage(bytesOf('pages.tif'))).read(5), /no slice 5: the file has 5/);
});

/** The file, with another value for a tag of its first page. The tag holds one short. */
function withTag(name, tag, value) {
  const file = bytesOf(name);
  const [read, write] = file[0] === 0x49 ? ['readUIntLE', 'writeUIntLE'] : ['readUIntBE', 'writeUIntBE'];
  let entry = file[read](4, 4) + 2;
  while (file[read](entry, 2) !== tag) entry += 12;
  file[write](value, entry + 8, 2);
  return file;
}

test('damage over which a decoder would never return, or only after seconds, is refused', async () => {
  await assert.rejects(firstSlice(withTag('big-endian-predicted.tif', 258, 0)), /samples have 0 bits/);
  await assert.rejects(firstSlice(withTag('uint32.tif', 277, 60000)), /60000 channels .* limit of 4096/);
  // The codes 256, 0, 259, 0 and 259, of which the third would make an entry that begins with itself.
  const looped = bytesOf('lzw.tif');
  looped.set([0x80, 0x00, 0x20, 0x60, 0x08, 0x18], 8);
  await assert.rejects(firstSlice(looped), /LZW code is not in its table/);
});

test('a file with a few bytes changed gives whole planes, or is refused with a cause', async () => {
  const [below, names] = [seeded(1), Object.keys(FILES).filter((name) => name.endsWith('.tif'))];
  const rounds = 1500 * (process.env.DUNLIN_EFFORT ?? 1);
  let read = 0;
  for (let round = 0; round < rounds; round++) {
    const file = bytesOf(names[round % names.length]);
    for (let changes = 1 + below(3); changes--; )
      file[below(below(2) ? Math.min(file.length, 300) : file.length)] = below(below(2) ? 256 : 5);
    const result = await firstSlice(file).catch((error) => error);
    if (result instanceof Error) {
      assert.equal(result.name, 'Error', `round ${round}: ${result}`);
      continue;
    }
    const lengths = new Set(result.channels.map(({ length }) => length));
    assert.deepEqual([...lengths], [result.width * result.height], `round ${round}`);
    read++;
  }
  assert.ok(read > rounds / 5 && read < rounds, `${read} were read`);
});
