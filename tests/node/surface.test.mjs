// What programs may rely on is recorded in tests/surface. A line that goes from there is a broken promise, and a new
// one is a promise made: UPDATE_SURFACE=1 records additions, and never removes a line.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';

const read = (path) => readFileSync(path, 'utf8');
const withoutComments = (code) => code.replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, '');
const tidy = (code) => code.replace(/\s+/g, ' ').trim();

/**
 * Members are numbered, since C programs may initialise a struct or store an enum by position. `reserved` shrinks as
 * members are added, and tests/c/test_api.c holds the structs to their sizes.
 */
function header() {
  const code = withoutComments(read('include/dunlin.h'));
  const types = [...code.matchAll(/typedef (struct|enum) (\w+) \{(.*?)\}/gs)].flatMap(([, kind, name, body]) => {
    const members = body.split(kind === 'enum' ? ',' : ';').map(tidy);
    return members
      .filter((member) => member && !member.includes(' reserved['))
      .map((member, index) => `${name} ${member.includes('=') ? '' : `${index}: `}${member}`);
  });
  const functions = code.match(/^\w[\w *]*\bdn_\w+\([^;]*;/gm).map(tidy);
  return [...code.match(/(?<=#define )DN_\w+/g), ...types, ...functions];
}

/** The exports, and the members of each class and interface that a program can reach. */
function javaScript() {
  const files = readdirSync('dist/types', { recursive: true }).filter((name) => name.endsWith('.d.ts'));
  const code = files.map((name) => withoutComments(read(`dist/types/${name}`))).join('\n');
  const shapes = read('tests/surface/shapes.txt').match(/^\w+/gm);
  const members = shapes.flatMap((name) => {
    const body = new RegExp(`(?:class|interface|type|const) ${name}\\b[^\n]*\\{\n(.*?)\n\\}\\)?;?\n`, 's').exec(
      code,
    )?.[1];
    assert.ok(body, `${name} is not declared`);
    return [...body.matchAll(/^ {4,}(?:(?:static|readonly|get|set) )*(\w+)[?(:<]/gm)].map(
      ([, member]) => `${name}.${member}`,
    );
  });
  const paths = Object.keys(JSON.parse(read('package.json')).exports).map((path) => `import ${path}`);
  const ofMedia = read('dist/types/media/index.d.ts')
    .match(/\w+(?=(?:,[\w, ]*)? \})/g)
    .map((name) => `dunlin/media ${name}`);
  const exported = read('dist/types/index.d.ts').match(/(?<=export type \{)[^}]+/g);
  const types = String(exported)
    .match(/\w+/g)
    .map((name) => `type ${name}`);
  return [...paths, ...Object.keys(dunlin), ...types, ...ofMedia, ...members];
}

function commandLine() {
  const help = (...words) =>
    execFileSync(process.execPath, ['dist/cli/main.mjs', ...words, '--help'], { encoding: 'utf8' });
  const commands = help()
    .split('Commands:')[1]
    .match(/(?<=^ {2})(?!help)\w+/gm);
  const flagsIn = (text) => text.match(/(?<=^ {2}(-\w, )?)--[\w-]+/gm);
  const native = execFileSync('build/native/dunlin-run', ['--help'], { encoding: 'utf8' });
  return [
    ...commands.flatMap((name) => flagsIn(help(name)).map((flag) => `dunlin ${name} ${flag}`)),
    ...flagsIn(native).map((flag) => `dunlin-run ${flag}`),
  ];
}

for (const [name, list] of Object.entries({ c: header, javascript: javaScript, commands: commandLine })) {
  test(`the public surface is as recorded: ${name}`, () => {
    const file = `tests/surface/${name}.txt`;
    const [recorded, present] = [read(file).split('\n').filter(Boolean), [...new Set(list())]];
    const only = (these, others) => these.filter((line) => !others.includes(line));
    assert.deepEqual(only(recorded, present), [], 'these have gone, which breaks programs');
    const added = only(present, recorded);
    if (process.env.UPDATE_SURFACE) appendFileSync(file, added.map((line) => `${line}\n`).join(''));
    else assert.deepEqual(added, [], 'these are new: record them with UPDATE_SURFACE=1');
  });
}
