// A model's names must not steer a terminal, whichever way they reach it.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { InferenceSession, Trainer } from 'dunlin';
import { externalAdder, floats, negator } from '../api/models.mjs';
import { COMMAND } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';

const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;
/** Every such character but NUL, which ends a name, and the two that part the fields of a kernel's description. */
const ALL = Array.from({ length: 0x3000 }, (_, code) => String.fromCharCode(code))
  .filter((character) => UNPRINTABLE.test(character) && !'\0\x1e\x1f'.includes(character))
  .join('');
const NAME = `größe${ALL}中`;
const NAMED = negator([NAME], [`y${NAME}`]);
const UNKNOWN = model({ outputs: { y: ['float32'] }, nodes: [node(NAME, [], ['y'])] });

function assertEscaped(text) {
  assert.doesNotMatch(text.replaceAll('\n', ''), UNPRINTABLE);
  assert.match(text, /größe\\u0001.*\\u009b.*\\u202e.*中/);
}

test('errors and warnings escape the names that they quote', async (t) => {
  const session = await InferenceSession.create(NAMED, { freeDimensionOverrides: { [NAME]: 2 } });
  const x = floats([2], [1, 2]);
  const external = externalAdder('größe\x9b\u202e');
  const failures = [
    () => InferenceSession.create(UNKNOWN),
    () => InferenceSession.create(external),
    () => InferenceSession.create(resolve(folderWith(t, { 'm.onnx': external }), 'm.onnx')),
    () => Trainer.create(NAMED, { loss: 'mse', output: `${NAME}?` }),
    () => session.run({}),
    () => session.run({ x }),
    () => session.run({ [NAME]: x }, ['y']),
    () => session.run({ [NAME]: floats([1], [1]) }),
    () => session.run({ [NAME]: x }, { [`y${NAME}`]: floats([1], [1]) }),
  ];
  for (const fail of failures) {
    await assert.rejects(fail, (error) => {
      assert.match(error.message, /größe.*\\u009b.*\\u202e/);
      assert.doesNotMatch(inspect(error).replaceAll('\n', ''), UNPRINTABLE);
      return true;
    });
  }
  const { mock } = t.mock.method(console, 'warn', () => {});
  await InferenceSession.create(NAMED, { executionProviders: [NAME.replace('\n', ''), 'wasm'] });
  assertEscaped(mock.calls[0].arguments[0]);
});

test('both commands escape names, and JSON still gives them back whole', (t) => {
  const latin1 = Buffer.from(negator(['x@'], ['y']));
  for (let at = latin1.indexOf('x@'); at >= 0; at = latin1.indexOf('x@')) latin1[at + 1] = 0x9b;
  const cwd = folderWith(t, { 'named.onnx': NAMED, 'unknown.onnx': UNKNOWN, 'latin1.onnx': latin1 });
  function printed(program, ...args) {
    const { stdout, stderr } = spawnSync(program, args, { cwd, encoding: 'utf8' });
    return stdout + stderr;
  }
  const dunlin = (line) => printed(process.execPath, COMMAND, ...line.split(' '));
  const native = (...args) => printed(resolve('build/native/dunlin-run'), ...args);
  for (const line of ['inspect named.onnx --graph', 'bench named.onnx --runs 1', 'inspect named.onnx --dim n=1'])
    assertEscaped(dunlin(line));
  const json = dunlin('inspect named.onnx --json');
  assertEscaped(json);
  assert.equal(JSON.parse(json).inputs[0].name, NAME);
  for (const args of [['named.onnx'], ['unknown.onnx'], ['named.onnx', '--dim', `${NAME}?=1`], [`-${NAME}`]])
    assertEscaped(native(...args));
  assert.match(native('latin1.onnx'), /x\\x9b: float32/);
});
