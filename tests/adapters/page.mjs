// SmolLM2's training, in a page.
export const SMOLLM2 = '/.cache/chat/smollm2';

/** Gives each step's report and milliseconds, the size of the WebAssembly memory, and the adapter. */
export async function trainInPage(dunlin, { model = `${SMOLLM2}/model.onnx`, options, batches }) {
  const longs = ([row]) => new dunlin.Tensor('int64', row, [1, row.length]);
  const [trainer, steps] = [await dunlin.Trainer.create(model, options), []];
  for (const { input_ids, labels } of batches) {
    const start = performance.now();
    const report = await trainer.step({ input_ids: longs(input_ids) }, { target: labels && longs(labels) });
    steps.push({ ...report, ms: performance.now() - start });
  }
  const [{ reservedBytes }, { weights }] = [await dunlin.memoryUsage(), await trainer.saveAdapter()];
  await trainer.release();
  return { steps, reservedBytes, weights };
}
