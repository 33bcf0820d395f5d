// Each bad file or call must get an Error that names its cause, and leave the engine working.
import { expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { ADDER_FEEDS, adder, BIAS_FILE, expectAdds, externalAdder, floats, product } from './models.mjs';

const utf8 = (text) => new TextEncoder().encode(text);

const UNSUPPORTED = model({
  inputs: { x: ['float32', [1]] },
  outputs: { y: ['float32', [1]] },
  nodes: [node('Frobnicate', ['x'], ['a']), node('Relu', ['a'], ['b']), node('com.example.Twiddle', ['b'], ['y'])],
  domains: ['com.example'],
});

const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${'4d'.repeat(32)}\nsize 46807446\n`;
const SHORT_DATA = { externalData: [{ path: 'bias.bin', data: BIAS_FILE.subarray(0, 9) }] };

/** The arguments of `create`, and what the message must say. */
const BAD_MODELS = {
  'a cut-off file': [[product().bytes.subarray(0, 300_000)], /cut off|truncated/i],
  'an empty file': [[new Uint8Array()], /empty/i],
  'an HTML error page': [[utf8('<!DOCTYPE html>\n<html><body><h1>404 Not Found</h1></body></html>')], /HTML/],
  'a Git LFS pointer': [[utf8(LFS_POINTER)], /Git LFS/],
  'unsupported operators, all listed': [[UNSUPPORTED], /Frobnicate/, /Twiddle/],
  'missing external data': [[externalAdder('bias.bin')], /bias\.bin/, /externalData/],
  'cut-off external data': [[externalAdder('bias.bin'), SHORT_DATA], /bias\.bin/],
  'a model that is no file': [[42], /URL/, /number/],
  'a range outside the buffer': [[new ArrayBuffer(8), 4, 5], /5 bytes at offset 4/],
  'options that are no object': [[adder(), 'wasm'], /options/],
  'providers that are no list': [[adder(), { executionProviders: 'wasm' }], /executionProviders must be a list/],
  'external data that is no list': [[adder(), { externalData: 'bias.bin' }], /externalData must be a list/],
  'external data with no path': [[adder(), { externalData: [{ data: BIAS_FILE }] }], /externalData must be .* path/],
  'a progress handler that is no function': [[adder(), { onProgress: true }], /onProgress must be a function/],
  "a controller in place of a load's signal": [[adder(), { signal: new AbortController() }], /must be an AbortSignal/],
};

const { x } = ADDER_FEEDS;

/** The adder's feeds, and what the message must say. */
const BAD_FEEDS = {
  'a missing input': [{}, /"x"/, /missing/i],
  'an unknown input': [{ x, y: x }, /no input "y"/, /"x"/],
  'a mistyped input': [{ x: { ...x, type: 'int32', data: new Int32Array(3) } }, /"x"/, /int32/, /float32/],
  'a misshapen input': [{ x: floats([1, 4], [1, 2, 3, 4]) }, /"x"/, /\[1,4\]/, /3/],
  'an input of the wrong rank': [{ x: { ...x, dims: [3] } }, /"x"/, /\[3\]/],
  'data of the wrong length': [{ x: { ...x, dims: [2, 3] } }, /"x"/, /length of 6, not 3/],
  'data of the wrong class': [{ x: { ...x, data: new Int32Array(3) } }, /"x"/, /Float32Array, not Int32Array/],
  'negative sizes': [{ x: { ...x, dims: [-1, -3] } }, /"x"/, /-1,-3/],
  'too high a rank': [{ x: { ...x, dims: [...Array(11).fill(1), 3] } }, /"x"/, /rank 12/],
  'a string tensor': [{ x: { type: 'string', dims: [1], data: ['a'] } }, /"x"/, /is string/],
  'an input that is no tensor': [{ x: [1, 2, 3] }, /"x"/, /expected a tensor/],
  'feeds that are a tensor': [x, /feeds/],
};

export const errorChecks = {
  async 'refuses a released session'({ InferenceSession }) {
    const [released, kept] = [await InferenceSession.create(adder()), await InferenceSession.create(adder())];
    await released.release();
    await released.release();
    await expectError(released.run(ADDER_FEEDS), /released/);
    await expectAdds(kept);
  },

  async "refuses a controller in place of a run's signal"({ InferenceSession }) {
    const session = await InferenceSession.create(adder());
    await expectError(session.run(ADDER_FEEDS, { signal: new AbortController() }), /must be an AbortSignal/);
    await expectAdds(session);
  },

  async 'refuses a disposed tensor'({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(adder());
    const disposed = new Tensor(x.type, x.data, x.dims);
    disposed.dispose();
    await expectError(session.run({ x: disposed }), /"x"/, /disposed/);
    await expectAdds(session);
  },
};

for (const [name, [args, ...patterns]] of Object.entries(BAD_MODELS)) {
  errorChecks[`refuses ${name}`] = async ({ InferenceSession }) => {
    await expectError(InferenceSession.create(...args), ...patterns);
    await expectAdds(await InferenceSession.create(adder()));
  };
}

for (const [name, [feeds, ...patterns]] of Object.entries(BAD_FEEDS)) {
  errorChecks[`refuses ${name}`] = async ({ InferenceSession }) => {
    const session = await InferenceSession.create(adder());
    await expectError(session.run(feeds), ...patterns);
    await expectAdds(session);
  };
}
