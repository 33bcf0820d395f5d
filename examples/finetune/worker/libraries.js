import { importPath } from '../../workers.js';

/** @type {[typeof import('dunlin'), typeof import('dunlin/media'), typeof import('pbf')]} */
export const [dunlin, media, pbf] = await Promise.all([
  importPath('dist/dunlin.mjs'),
  importPath('dist/media/media.js'),
  importPath('node_modules/pbf/index.js'),
]);
