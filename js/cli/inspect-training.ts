// dunlin inspect --training
import { printable } from '../base/text.js';
import { Trainer } from '../index.js';
import { formatShape } from '../site/samples.js';
import { locateModel } from './model.js';
import { report, table } from './terminal.js';

export interface TrainingFlags {
  trainable?: string[];
  frozen?: string[];
  json?: boolean;
}

/** The choice of weights does not depend on the loss or the optimiser, so it takes those that need the least. */
async function examine(path: string, { trainable, frozen }: TrainingFlags) {
  const patterns = { ...(trainable && { trainable }), ...(frozen && { frozen }) };
  const trainer = await Trainer.create(path, {
    loss: 'output',
    optimizer: { name: 'sgd' },
    logSeverityLevel: 3,
    ...patterns,
  });
  await trainer.release();
  return trainer;
}

export async function inspectTraining(place: string, flags: TrainingFlags): Promise<void> {
  const { path, name } = await locateModel(place);
  const { initializers, warning } = await examine(path, flags);
  const weights = initializers.filter(({ trains }) => trains);
  const numbers = weights.reduce((sum, { shape }) => sum + shape.reduce((count, size) => count * size, 1), 0);
  const rows = initializers.map((each) => [
    each.path,
    each.name === each.path ? '' : each.name,
    `${each.type} ${formatShape(each.shape)}`,
    each.trains ? 'yes' : 'no',
    each.reason,
  ]);
  report(flags.json, { name, numbers, initializers, warning }, [
    `${printable(name)}: ${weights.length} of ${initializers.length} initializers train, with ${numbers} numbers`,
    table([['path', 'name in the file', 'type', 'trains', 'why'], ...rows]),
    warning && `Warning: ${printable(warning)}`,
  ]);
}
