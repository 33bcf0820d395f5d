// The files of a site, apart from the model's own.
import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import type { BackendName } from '../base/backends.js';
import type { ModelInfo, PageSettings, Port, Task } from '../site/manifest.js';
import { type Files, sha256 } from './folder.js';

const SERVICE_WORKER = 'service-worker.js';

/** A GPU back end makes its plans, and runs what the GPU cannot, in one of these. */
const CORE = ['dunlin-relaxed.wasm', 'dunlin-simd.wasm', 'dunlin-scalar.wasm'];
const ENGINE_FILES: Record<BackendName | 'all', string[]> = {
  all: ['dunlin.mjs', 'cli/site/loader.js', 'cli/site/page.css'],
  webgpu: [...CORE, 'dunlin-webgpu.wasm', 'dunlin-webgpu-threads.wasm'],
  webgl: [...CORE, 'dunlin-webgl.wasm', 'dunlin-webgl-threads.wasm'],
  wasm: [...CORE, 'dunlin-relaxed-threads.wasm', 'dunlin-simd-threads.wasm', 'dunlin-worker.js', 'dunlin-proxy.js'],
  js: ['dunlin-plain.js'],
};

type Page = 'plain' | 'classify' | 'segment';

const inDist = (path: string): URL => new URL(`../${path}`, import.meta.url);
const packaged = (path: string): Buffer => readFileSync(inDist(path));

/** A name that changes with the content, so that no cache can give an old file for it. */
export const hashedName = (stem: string, content: Uint8Array | string, extension = ''): string =>
  `${stem}-${sha256(content).slice(0, 16)}${extension}`;

const escapeHtml = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** In one pass, so that nothing in a value is taken for a blank. */
function fill(template: string, values: Record<string, string>): string {
  return packaged(`cli/site/${template}`)
    .toString()
    .replace(/\{\{(\w+)\}\}/g, (_, key) => values[key] as string);
}

function addEngine(files: Files, backends: readonly BackendName[], page: Page): string {
  const media = page === 'plain' ? [] : readdirSync(inDist('media')).map((name) => `media/${name}`);
  const paths = new Set([...(['all', ...backends] as const).flatMap((key) => ENGINE_FILES[key]), ...media.sort()]);
  // Hosts such as nginx have no type for .mjs, and a browser then refuses the module.
  const contents = [...paths].map((path) => [basename(path).replace(/\.mjs$/, '.js'), packaged(path)] as const);
  contents.push(['page.js', packaged(`cli/site/${page}.js`)]);
  const folder = hashedName('engine', Buffer.concat(contents.map(([, content]) => content)));
  for (const [name, content] of contents) files.set(`${folder}/${name}`, content);
  // This tells Node that they are modules.
  files.set(`${folder}/package.json`, '{ "type": "module" }\n');
  return folder;
}

const portTypes = (ports: readonly Port[]): string =>
  ports.map(({ name, type }) => `\n  ${JSON.stringify(name)}: Tensor<'${type}'>;`).join('');

/** Adds the engine, the module and the page to `files`, whose names so far are all hashed. */
export function addSite(files: Files, info: ModelInfo, task: Task, hasWorker: boolean): void {
  const kind = task.segmenter ? 'segment' : task.classifier ? 'classify' : 'plain';
  const engine = addEngine(files, info.backends, kind);
  const lasting = [...files.keys()];
  const settings: PageSettings = { info, ...task, serviceWorker: hasWorker ? SERVICE_WORKER : undefined };
  const module = fill('model.mjs.in', { engine, info: JSON.stringify(info, null, 2) });
  const page = fill('index.html', {
    engine,
    task: String(packaged(`cli/site/${kind}.html`)),
    preloads: kind === 'plain' ? '' : `    <link rel="modulepreload" href="${engine}/media.js">\n`,
    name: escapeHtml(info.name),
    settings: JSON.stringify(settings).replaceAll('<', '\\u003c'),
  });
  // Without this file GitHub Pages runs the folder through Jekyll.
  files.set('.nojekyll', '');
  const types = fill('model.d.mts.in', { inputs: portTypes(info.inputs), outputs: portTypes(info.outputs) });
  // Every host serves the first as a script, and Node takes the second for a module wherever it lies.
  files.set('model.d.ts', types).set('model.js', module);
  files.set('model.d.mts', types).set('model.mjs', module);
  files.set('index.html', page);
  if (!hasWorker) return;
  // A browser installs the worker again when its text changes.
  const list = { lasting, changing: ['model.js', 'model.mjs', 'index.html'], version: sha256(module + page) };
  files.set(SERVICE_WORKER, `const SITE_FILES = ${JSON.stringify(list, null, 2)};\n${packaged('cli/site/offline.js')}`);
}
