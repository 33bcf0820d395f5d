// The `dunlin` command: its arguments, and its end.
import { Command, InvalidArgumentError, Option } from 'commander';
import { BACKENDS } from '../base/backends.js';
import { env } from '../index.js';
import { bench } from './bench.js';
import { chat } from './chat.js';
import { compile } from './compile.js';
import { WEIGHT_FORMATS } from './compiler.js';
import { inspect } from './inspect.js';
import { inspectTraining } from './inspect-training.js';
import { FORMATS } from './outputs.js';
import { publish } from './publish.js';
import { run } from './run.js';
import { serve } from './serve.js';
import { oneLine } from './terminal.js';

const MODEL = ['<model>', 'an .onnx file, or a compiled site'] as const;

function expected(what: string): never {
  throw new InvalidArgumentError(`Expected ${what}.`);
}

const whole =
  (least: number, most = 2 ** 31 - 1) =>
  (text: string): number =>
    /^\d+$/.test(text.trim()) && +text >= least && +text <= most
      ? +text
      : expected(`a whole number from ${least} to ${most}`);

/** A fraction such as 1/255 will do. */
function real(text: string): number {
  const [above = 0, below = 1, ...rest] = text.split('/').map((part) => (part.trim() ? Number(part) : Number.NaN));
  return Number.isFinite(above / below) && !rest.length ? above / below : expected('a number');
}

/** Brackets may stand around it, as in a list copied from Python. */
const listOf =
  <T>(parse: (text: string) => T) =>
  (text: string): T[] =>
    text
      .replace(/^[[(]|[\])]$/g, '')
      .split(',')
      .map(parse);

const backend = (text: string): string =>
  BACKENDS.find((name) => name === text.trim()) ?? expected(`some of ${BACKENDS.join(', ')}`);

const pair = (text: string): number[] => {
  const numbers = listOf(real)(text);
  return numbers.length === 2 && numbers[0] !== numbers[1] ? numbers : expected('two different numbers');
};

const percentiles = (text: string): number[] => {
  const [low = 0, high = 0] = pair(text);
  return low >= 0 && low < high && high <= 100 ? [low, high] : expected('two rising numbers from 0 to 100');
};

const channels = (text: string): string | number[] =>
  /^(rgb|bgr|gr[ae]y)$/i.test(text) ? text.toLowerCase() : listOf(whole(0, 1023))(text);

const named =
  <T>(parse: (text: string) => T) =>
  (text: string, earlier?: Map<string, T>): Map<string, T> => {
    const at = text.lastIndexOf('=');
    return at > 0 ? new Map(earlier).set(text.slice(0, at), parse(text.slice(at + 1))) : expected('NAME=...');
  };

const program = new Command('dunlin')
  .description('Turns ONNX models into static sites, and inspects, runs and times them.')
  .version(env.versions.dunlin)
  .configureOutput({ outputError: (text, write) => write(`${oneLine(text.replace(/^error/, 'dunlin'))}\n`) });

const command = (name: string, description: string): Command =>
  program.command(name).description(description).allowExcessArguments(false).option('--json', 'report as JSON');

const withSamples = (base: Command): Command =>
  base
    .argument(...MODEL)
    .option('--dim <name=size>', 'the size of a free dimension; may be repeated', named(whole(0)))
    .option('--shape <input=sizes>', "an input's whole shape, as image=1,3,224,224", named(listOf(whole(0))))
    .option(
      '--input <[name=]file>',
      'an array or a picture in place of a made-up input',
      (file, all: string[] = []) => [...all, file],
    );

const backendList = (): Option =>
  new Option('--backend <list>', 'the back ends').argParser(listOf(backend)).default(BACKENDS, BACKENDS.join());

function bytes(text: string): number {
  const [, amount, prefix = '', binary] = /^([\d.]+(?:e\d+)?) *(?:([kmg])(i)?)?b?$/i.exec(text.trim()) ?? [];
  const count = Number(amount) * (binary ? 1024 : 1000) ** ' kmg'.indexOf(prefix.toLowerCase());
  return count >= 1 && count < 2 ** 50 ? Math.round(count) : expected('a size, such as 256MB or 1.5GB');
}

const memoryLimit = (): Option =>
  new Option('--memory <size>', 'the limit on working memory, such as 256MB; a larger run goes in tiles').argParser(
    bytes,
  );

const patternList = (flag: string, description: string): Option =>
  new Option(flag, description).argParser(listOf((text) => text.trim())).implies({ training: true });

const runningOn = (base: Command): Command =>
  base
    .addOption(memoryLimit())
    .addOption(new Option('--backend <name>', 'the back end').choices(['wasm', 'js', 'webgpu']).default('wasm'))
    .option('--threads <count>', 'threads for wasm (default: half of the cores)', whole(1, 64));

const withPictures = (base: Command): Command =>
  base
    .option('--channels <choice>', "rgb, bgr, grey, or a list of the picture's own, from 0", channels)
    .option('--window <low,high>', "the file's samples that are black and white (default: its whole range)", pair)
    .addOption(
      new Option('--percentiles <low,high>', "finds each picture's own window")
        .argParser(percentiles)
        .conflicts('window'),
    )
    .option('--scale <number>', 'multiplies pixels of 0 to 255 (default: 1/255, or 1 for uint8)', real)
    .option('--mean <list>', 'is then subtracted; one number, or one for each channel (default: 0)', listOf(real))
    .option('--std <list>', 'then divides; likewise (default: 1)', listOf(real))
    .addOption(
      new Option('--fit <way>', 'for a model of a fixed size (default: stretch)').choices([
        'stretch',
        'crop',
        'letterbox',
      ]),
    )
    .option(
      '--multiple <size>',
      "pads a picture's sides to multiples of it (default: 32 to segment, else 1)",
      whole(1, 4096),
    )
    .option('--threshold <number>', 'for a mask from one channel (default: 0.5 for probabilities, else 0)', real);

withPictures(withSamples(command('compile', 'write a static site that runs a model')))
  .requiredOption('--out <folder>', 'a new or empty folder, or an earlier site')
  .addOption(backendList())
  .addOption(new Option('--weights <type>', 'how to store float32 weights').choices(WEIGHT_FORMATS).default('float32'))
  .option('--name <text>', "the page's title (default: the file's name)")
  .option('--no-service-worker', 'leave out the worker that gives threads and offline use')
  .addOption(new Option('--task <kind>', 'what the page does with a picture').choices(['classify', 'segment']))
  .addOption(memoryLimit())
  .option('--labels <file>', 'class names; with no --task they make the page an image classifier')
  .addOption(
    new Option('--paper <shade>', "the paper of a classifier's drawings; others are inverted").choices([
      'dark',
      'light',
    ]),
  )
  .option('--softmax', "turn the model's scores into probabilities")
  .option('--sample <picture>', 'the picture that the page opens with')
  .action(compile);

withSamples(
  command('inspect', "show a model's inputs, outputs, operators and size, and where and in what memory it would run"),
)
  .addOption(backendList())
  .addOption(memoryLimit())
  .option('--graph', 'list every node and kernel, with its shape')
  .option('--training', 'list every initializer, with whether a trainer would train it, and why')
  .addOption(patternList('--trainable <list>', 'with --training: the patterns that pick the weights'))
  .addOption(patternList('--frozen <list>', 'with --training: the patterns that leave weights out'))
  .action((place, flags) => (flags.training ? inspectTraining : inspect)(place, flags));

withPictures(runningOn(command('run', 'run a model on arrays and pictures')))
  .argument(...MODEL)
  .argument(
    '[inputs...]',
    '.npy, .npz, .pb, PNG, JPEG or TIFF files, or folders of them, in the order of the inputs or as name=file',
  )
  .option('--out <folder>', 'write a file for each output there')
  .addOption(new Option('--format <kind>', 'of those files (default: npy, or a picture for a mask)').choices(FORMATS))
  .addOption(new Option('--task <kind>', "give the first output as a mask of the picture's size").choices(['segment']))
  .action(run);

runningOn(withSamples(command('bench', 'time a model, and show where the time goes')))
  .option('--runs <count>', 'the runs to time', whole(1), 20)
  .option('--trace <file>', "write the profile for Perfetto or Chrome's performance panel")
  .action(bench);

runningOn(command('chat', 'talk with a language model; each line of the input is one turn'))
  .argument('<model>', "a model's folder, its URL, or its name on Hugging Face")
  .option('--file <path>', 'the .onnx file in that folder')
  .option('--system <text>', 'a system message')
  .option('--schema <file>', 'a JSON Schema that every reply must meet')
  .option('--max-tokens <count>', 'the most tokens in a reply', whole(1))
  .option('--temperature <number>', "0 takes the likeliest token (default: the model's own)", real)
  .option('--seed <number>', 'equal seeds give equal draws', whole(0))
  .action(chat);

command('serve', 'serve a folder to this machine alone, with the headers that allow threads')
  .argument('<folder>')
  .option('--port <number>', 'the port, or 0 for any free one', whole(0, 65535), 8080)
  .action(serve);

command('publish', 'commit a site to a branch of this repository, and push it')
  .argument('<site>')
  .option('--remote <name>', "a remote's name or URL", 'origin')
  .option('--branch <name>', 'the branch', 'gh-pages')
  .option('--message <text>', "the commit's message")
  .option('--force', "replace the files of another tool's site that have the same names")
  .action(publish);

// The reader may stop early, as `head` does.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));
try {
  await program.parseAsync();
} catch (error) {
  console.error(`dunlin: ${oneLine((error as Error).message)}`);
  process.exitCode = 1;
}
// A GPU device would keep Node alive.
process.stdout.write('', () => process.exit());
