import { noise } from '../../api/models.mjs';
import { expectEqual, expectError } from '../../support/expect.mjs';
import { LAYERS } from './replay.mjs';
import { intercept, openRig } from './rig.mjs';

const FEEDS = { x: noise([900, 8], 1) };
const TIMED = ['timestamp-query'];

/** Gives the arguments of each call. */
async function logsOf(action) {
  const [{ log }, calls] = [console, []];
  console.log = (...parameters) => calls.push(parameters);
  try {
    await action();
  } finally {
    console.log = log;
  }
  return calls;
}

async function expectProfile(session, device) {
  for (let i = 0; i < 3; i++) await session.run(FEEDS);
  let profile;
  const logs = await logsOf(() => {
    profile = session.endProfiling();
  });
  const { kernels, table, trace } = profile;
  expectEqual(kernels.map((k) => [k.kind, k.device, k.shape, k.calls, k.nodes[0].operator]).sort(), [
    ['matmul', device, '[900,8]', 3, 'MatMul'],
    ['row', device, '[900,8]', 3, 'Softmax'],
  ]);
  expectEqual([logs, table.split('\n').length, /Softmax/.test(table)], [[[table]], 3, true]);
  const events = JSON.parse(JSON.stringify(trace)).traceEvents;
  expectEqual(events.map(({ name, ph }) => `${ph} ${name.split('+')[0]}`).slice(0, 2), ['X MatMul', 'X Softmax']);
  expectEqual([events.length, events.every(({ ts, dur }) => ts > 0 && dur >= 0)], [6, true]);
  expectEqual([kernels[0].milliseconds > 0, session.endProfiling().kernels], [true, []]);
}

export const profilingChecks = {
  async 'profiles each kernel on wasm'(_, { InferenceSession }) {
    await expectProfile(await InferenceSession.create(LAYERS, { enableProfiling: true }), 'cpu');
  },

  async 'profiles each kernel on the GPU, from the middle of a session'(_, ort, entryPoint) {
    const rig = await openRig(ort, entryPoint, TIMED);
    const session = await rig.open(LAYERS);
    for (let i = 0; i < 3; i++) await session.run(FEEDS);
    session.startProfiling();
    await expectProfile(session, 'gpu');
    await rig.close();
  },

  async "reports kernels through env.webgpu, in onnxruntime-web's forms"(_, ort, entryPoint) {
    const rig = await openRig(ort, entryPoint, TIMED);
    const session = await rig.open(LAYERS);
    const { webgpu } = ort.env;
    const heard = [];
    try {
      webgpu.profiling = {
        mode: 'default',
        ondata: (data) => heard.push([data.programName, data.endTime >= data.startTime]),
      };
      await session.run(FEEDS);
      Object.assign(webgpu, { profiling: { mode: 'off' }, profilingMode: 'default' });
      for (const [line] of await logsOf(() => session.run(FEEDS)))
        heard.push(/^\[profiling\] kernel [ -~]+ \d+ ns$/.test(line));
    } finally {
      Object.assign(webgpu, { profiling: { mode: 'off' }, profilingMode: undefined });
    }
    expectEqual(heard, [['matmul', true], ['row', true], true, true]);
    await rig.close();
  },

  async "times the GPU's work alone, where the device has a clock"(untimed, ort, entryPoint) {
    const rig = await openRig(ort, entryPoint, TIMED);
    const session = await rig.open(LAYERS);
    const start = performance.now();
    const milliseconds = await session.timeGpu(FEEDS);
    expectEqual([milliseconds > 0, milliseconds < performance.now() - start], [true, true]);
    await expectError((await untimed.open(LAYERS)).timeGpu(FEEDS), /timestamp-query/);
    await rig.close();
  },

  async 'gives no negative time when the clock goes back'(_, ort, entryPoint) {
    const rig = await openRig(ort, entryPoint, TIMED);
    intercept(rig.device, 'createCommandEncoder', (create) => {
      const encoder = create();
      intercept(encoder, 'beginComputePass', (begin, { timestampWrites: { querySet } }) =>
        begin({ timestampWrites: { querySet, beginningOfPassWriteIndex: 1, endOfPassWriteIndex: 0 } }),
      );
      return encoder;
    });
    expectEqual(await (await rig.open(LAYERS)).timeGpu(FEEDS), 0);
    await rig.close();
  },
};
