// Follows PyTorch on the files that exports.py writes, with a trainer's default choice of weights.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import { checkExport, openTrainer } from './curves.mjs';
import { countOf, sample } from './samples.mjs';

/** The few that are committed. */
export const FIXTURES = 'tests/training/exported';

/** The files that must warn. Those that have lost parameters for good cannot follow PyTorch in these ways. */
const UNSETTLED = {
  'scalars-script': { warning: /^"p": it may be a buffer/ },
  'decoder-script': { warning: /^"queries": it may be a buffer/ },
  'copies-script': { warning: /^"2.weight": it equals another layer's weight/ },
  'group_norms-simplified': { warning: /a later tool seems to have merged it/ },
  'unet3d-simplified': { warning: /a later tool seems to have merged it/ },
  'vit-simplified': { warning: /a later tool seems to have merged it/, differs: 'count, loss' },
  'bert-dynamo': { warning: /token_type_embeddings.weight".* computed it from a parameter/, differs: 'count' },
  'gpt2-dynamo': { warning: /^"model.transformer.wpe.weight": the exporter computed it/, differs: 'count' },
  'log_scale-dynamo': { warning: /^"logit_scale": the exporter computed it/, differs: 'loss' },
  'trained_norms-script': { warning: /folded a batch norm .* do_constant_folding=False/, differs: 'count, loss' },
  'trained_norms-dynamo': { warning: /folded a batch norm .* optimize=False/, differs: 'count, loss' },
};

/** Dropout's masks are not PyTorch's, so its files have tests of their own. */
export const exportsIn = (folder) =>
  readdirSync(folder)
    .filter((file) => file.endsWith('.onnx') && !file.startsWith('dropout'))
    .map((file) => file.replace('.onnx', ''));

export const referenceOf = (folder, name) => JSON.parse(readFileSync(`${folder}/${name.split('-')[0]}.json`, 'utf8'));

export function batchOf({ input, terms }, outputNames, step) {
  const seed = 1000 * (step % 2);
  const targets = terms.flatMap(({ name, target }, i) =>
    name === 'output' ? [] : [[outputNames[i], sample(dunlin, ...target, seed + 100 * (1 + i))]],
  );
  return [{ input: sample(dunlin, ...input, seed) }, { target: Object.fromEntries(targets) }];
}

/** Only a second output needs more than the name of a loss. */
async function lossOption(bytes, { terms }) {
  if (terms.length === 1) return terms[0].name;
  const session = await dunlin.InferenceSession.create(bytes);
  await session.release();
  return terms.map(({ name }, i) => ({ name, output: session.outputNames[i] }));
}

export async function openExport(t, folder, name, options = {}) {
  const [reference, bytes] = [referenceOf(folder, name), readFileSync(`${folder}/${name}.onnx`)];
  const loss = await lossOption(bytes, reference);
  const trainer = await openTrainer(t, bytes, { loss, ...reference.options, logSeverityLevel: 3, ...options });
  return { trainer, reference, batch: (step) => batchOf(reference, trainer.outputNames, step) };
}

export const countIn = ({ weightMetadata }) => weightMetadata.reduce((sum, { shape }) => sum + countOf(shape), 0);

export async function followExport(t, folder, name, options) {
  const { trainer, reference, batch } = await openExport(t, folder, name, options);
  const { warning = /^$/, differs = '' } = UNSETTLED[name] ?? {};
  const count = countIn(trainer);
  let largest = 0;
  for (const [step, expected] of reference.losses.entries()) {
    largest = Math.max(largest, Math.abs((await trainer.step(...batch(step))).loss - expected));
  }
  t.diagnostic(
    `${name}: ${count} of ${reference.count} numbers, within ${largest.toExponential(1)} of PyTorch's loss ${trainer.warning}`,
  );
  assert.match(trainer.warning, warning);
  assert.equal(count === reference.count, !differs.includes('count'));
  assert.equal(largest < 1e-3, !differs.includes('loss'));

  const [feeds] = batch(0);
  const output = (await trainer.run(feeds))[trainer.outputNames[0]].data.subarray(0, reference.final.length);
  const error = Math.max(...reference.final.map((value, i) => Math.abs(value - output[i])));
  assert.ok(differs.includes('loss') || error < 5e-3, `in inference form the output is ${error} from PyTorch's`);
  await checkExport(trainer, feeds);
  const reopened = await openTrainer(t, await trainer.export(), {
    loss: await lossOption(await trainer.export(), reference),
    logSeverityLevel: 3,
  });
  assert.equal(countIn(reopened), count, 'its export trains the same weights');
}
