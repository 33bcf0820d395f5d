// Real exports of classical models, and the limits on trees, strings and patterns.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { floats } from '../api/models.mjs';
import { suppliedChecks } from '../api/values.mjs';
import { inNode, runSuites } from '../conformance/suite.mjs';
import { commandIn } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';

const { env, InferenceSession, memoryUsage, Tensor } = dunlin;

test("tiny real exports give their library's predictions", async () => {
  assert.deepEqual(await runSuites(await inNode({ threads: 2 }), ['tests/classical/tiny-pipelines']), []);
});

test('the command shows labels and probabilities, and makes no site of them', (t) => {
  const [command, forest] = [commandIn(folderWith(t, {})), resolve('tests/classical/tiny-pipelines/random-forest')];
  const text = command.text('run', `${forest}/model.onnx`, `${forest}/test_data_set_1/input_0.pb`);
  assert.match(text, /^output_label +string +\[1\] +"\S+"\noutput_probability +float32 +\[1,3\] /m);
  const notes = resolve('tests/classical/tiny-pipelines/tf-idf');
  assert.match(
    command.text('run', `${notes}/model.onnx`, `${notes}/test_data_set_1/input_0.pb`),
    /^output_label +string/m,
  );
  assert.match(command.text('inspect', `${forest}/model.onnx`), /^output +output_probability +map/m);
  command.fails(/"output_label" is of the type string/, 'compile --out site', `${forest}/model.onnx`);
});

for (const [name, check] of Object.entries(suppliedChecks)) test(name, () => check(dunlin));

const open = (nodes, type, options) =>
  InferenceSession.create(
    model({ inputs: { x: [type] }, outputs: { y: ['undefined'] }, nodes, domains: ['ai.onnx.ml', 'com.microsoft'] }),
    options,
  );

async function run(only, x) {
  const session = await open([only].flat(), x.type);
  return (await session.run({ x }).finally(() => session.release())).y.data;
}

test("a user's function is refused under the proxy, with the reason", async (t) => {
  env.wasm.proxy = true;
  t.after(() => Object.assign(env.wasm, { proxy: false }));
  await assert.rejects(
    open([node('Own', ['x'], ['y'])], 'float32', { operators: { Own() {} } }),
    /cannot be sent to a worker/,
  );
});

// ---- Trees

/** Branch 2i leads to leaf 2i + 1, which votes i, if x is at most i; and otherwise on to the next. */
function chain(depth, changes) {
  const each = (count, value) => Array.from({ length: count }, (_, i) => value(i));
  const count = 2 * depth + 1;
  return node('ai.onnx.ml.TreeEnsembleRegressor', ['x'], ['y'], {
    nodes_treeids: each(count, () => 0),
    nodes_nodeids: each(count, (i) => i),
    nodes_featureids: each(count, () => 0),
    nodes_modes: each(count, (i) => (i % 2 || i === count - 1 ? 'LEAF' : 'BRANCH_LEQ')),
    nodes_values: { floats: each(count, (i) => i / 2) },
    nodes_truenodeids: each(count, (i) => i + 1),
    nodes_falsenodeids: each(count, (i) => i + 2),
    target_treeids: each(depth, () => 0),
    target_nodeids: each(depth, (i) => 2 * i + 1),
    target_ids: each(depth, () => 0),
    target_weights: { floats: each(depth, (i) => i) },
    ...changes,
  });
}

test('a tree may be of any depth', async () => {
  assert.deepEqual([...(await run(chain(10_000), floats([3, 1], [9999, 0.5, 1e9])))], [9999, 1, 0]);
});

test('a malformed tree is refused at create, by its fault', async () => {
  for (const [changes, cause] of [
    [{ nodes_falsenodeids: [2, 0, 0, 0, 0] }, /cycle/],
    [{ nodes_truenodeids: [9, 0, 3, 0, 0] }, /tree 0 has no node 9/],
    [{ nodes_nodeids: [0, 1, 2, 2, 4] }, /tree 0 has node 2 twice/],
    [{ nodes_featureids: [2 ** 24, 0, 0, 0, 0] }, /nodes_featureids\[0\] must be from 0 to 16777215/],
    [{ nodes_values: { floats: [1] } }, /nodes_values/],
    [{ nodes_modes: Array(5).fill('BRANCH_NEAR') }, /nodes_modes holds "BRANCH_NEAR"/],
    [{ target_ids: [0, 1] }, /target_ids\[1\] must be from 0 to 0/],
    [{ target_nodeids: [1, -1] }, /no node -1/],
    [{ n_targets: 2 ** 40 }, /number of targets/],
  ]) {
    await assert.rejects(open([chain(2, changes)], 'float32'), new RegExp(`node "y" .*${cause.source}`));
  }
  await assert.rejects(run(chain(2, { nodes_featureids: [3, 0, 0, 0, 0] }), floats([1, 2], [0, 0])), /read 4 features/);
});

// ---- Strings

const texts = (...data) => new Tensor('string', data);
const matches = (pattern, ...data) => run(node('RegexFullMatch', ['x'], ['y'], { pattern }), texts(...data));
const tokens = (tokenexp, text) => run(node('com.microsoft.Tokenizer', ['x'], ['y'], { tokenexp }), texts(text));

test('no arithmetic is done on strings', async () => {
  for (const [operator, ...inputs] of [
    ['Add', 'x'],
    ['Less', 'x'],
    ['ReduceMax'],
    ['ArgMax'],
    ['Relu'],
    ['MatMul', 'x'],
  ]) {
    await assert.rejects(run(node(operator, ['x', ...inputs], ['y']), texts('a', 'b')), /not supported for strings/);
  }
  await assert.rejects(run(node('Reshape', ['x', 'x'], ['y']), texts('a')), /a string stands where a number must/);
});

test('a string that is no number, or of no category, is an error', async () => {
  for (const [text, to] of [
    ['1,5', 1],
    ['', 1],
    ['0x10', 1],
    ['1e3', 7],
    ['9223372036854775808', 7],
    ['-1', 13],
  ]) {
    await assert.rejects(run(node('Cast', ['x'], ['y'], { to }), texts(text)), /cannot be read as/);
  }
  const strict = node('ai.onnx.ml.OneHotEncoder', ['x'], ['y'], { cats_strings: ['a'], zeros: 0 });
  await assert.rejects(run(strict, texts('a', 'b')), /none of its categories/);
});

test("a run's strings are freed with it", async () => {
  const session = await open([node('StringConcat', ['x', 'x'], ['y'])], 'string');
  const heldAfter = async (word) => session.run({ x: texts(word.repeat(100_000)) }).then(memoryUsage);
  assert.equal((await heldAfter('a')).cpuBytes, (await heldAfter('b')).cpuBytes);
  await session.release();
});

test("RE2's Unicode classes, escapes and flags are translated", async () => {
  assert.deepEqual(await tokens('\\pL+', 'ĉu 42 日本'), ['ĉu', '日本']);
  assert.deepEqual(await tokens('[\\p{Greek}\\x{1F600}\\101]+?', 'aβ😀A'), ['β', '😀', 'A']);
  assert.deepEqual(await tokens('(?m)^\\S', 'a\rb\n\u00a0'), ['a', '\u00a0']);
});

test('what a pattern cannot have is refused by name', async () => {
  for (const [pattern, name] of [
    ['(a)\\1', '\\\\1'],
    ['a(?=b)', 'look-around'],
    ['a(?i)b', 'flags'],
    ['\\Qa\\E', '\\\\Q'],
    ['[[:^alpha:]]', 'class'],
    ['a{1001}', 'count'],
    ['a**', 'repeat of nothing'],
    ['(a', 'unclosed group'],
    ['a)', 'unopened group'],
    ['[a', 'unfinished'],
    ['[b-a]', 'backward range'],
    ['\\p{Klingon}', 'Unicode class'],
    ['('.repeat(40), 'nested'],
    ['a'.repeat(10_001), 'at most 10000'],
  ]) {
    await assert.rejects(matches(pattern, 'a'), new RegExp(`node "y" .*pattern.*${name}`));
  }
});

test('a pattern that could backtrack without bound meets the limit, and everyday ones do not', async () => {
  const many = 'a'.repeat(5000);
  for (const pattern of [
    '(a+)+b',
    '(a|a)*b',
    '(a|aa)+b',
    '(\\w+\\s?)*b',
    '(?:aa*)*b',
    '.*.*.*.*b',
    '(a?){40}a{40}b',
    '(|){50}b',
  ]) {
    await assert.rejects(matches(pattern, many), /could backtrack along more than 2\^30 paths in a string of 5000/);
  }
  assert.deepEqual([...(await matches('(a+)+b', 'aab', 'aaa'))], [1, 0]);
  const prose = `${many} ${"a well-known bird's-eye view, ".repeat(2000)}`;
  for (const [pattern, count] of [
    ['[a-zA-Z0-9_]+', 14_001],
    ['\\b\\w\\w+\\b', 10_001],
  ]) {
    assert.equal((await tokens(pattern, prose)).length, count);
  }
  assert.equal((await tokens("\\w+(?:[-']\\w+)*", prose.slice(many.length))).length, 8000);
});

test('a random pattern is refused by name, or means what it does to RegExp', async () => {
  const pieces = [...'ab.|()()*+?^$[]-\\{}1,', '(?:', '\\b', '\\w', '{2}'];
  let [state, answered] = [Number(process.env.DUNLIN_SEED || 0) + 1, 0];
  const pick = (list) => {
    state = (state * 48271) % 0x7fffffff;
    return list[state % list.length];
  };
  for (let i = 0; i < 600 * Number(process.env.DUNLIN_EFFORT ?? 1); i++) {
    const pattern = Array.from({ length: 1 + (i % 6) }, () => pick(pieces)).join('');
    const samples = ['', 'a', 'ab', 'aab', 'b-1'];
    const found = await matches(pattern, ...samples).catch(({ message }) =>
      assert.match(message, /the pattern .* has /),
    );
    // RegExp ends a bracket at its first "]", has no \a, and cannot repeat an anchor.
    if (!found || /\[\^?\]|\\a|([$^]|\\b)[*+?{]/.test(pattern)) continue;
    const plain = new RegExp(`^(?:${pattern})$`);
    assert.deepEqual(
      [...found],
      samples.map((text) => +plain.test(text)),
      pattern,
    );
    answered++;
  }
  assert.ok(answered > 100, `${answered} patterns were answered`);
});
