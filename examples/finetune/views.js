// Chooses what a model first sees of an image: which channels, and at what contrast.

/** @typedef {import('./project.js').Model} Model */
/** @typedef {import('./project.js').View} View */
/** @typedef {Pick<import('./project.js').Picture, 'id' | 'facts' | 'slice'>} Place */
/** @typedef {import('./worker/images.js').Source} Source */
/** @typedef {import('./worker/images.js').Window} Window */

/** @type {Record<string, Source[]>} */
const NAMED_SOURCES = { grey: ['grey'], gray: ['grey'], rgb: [0, 1, 2], bgr: [2, 1, 0] };

/** @type {(view: Pick<View, 'sources'>, model: Model) => boolean} */
export const suits = ({ sources }, { inputs }) => sources.length <= inputs && (sources[0] !== 'grey' || inputs === 1);

/** @type {(place: Place, model: Model) => Source[]} */
export function sourcesOf({ facts }, { inputs }) {
  const own = Array.from({ length: facts.channels }, (_, channel) => channel);
  return inputs === 1 && facts.channels === 3 ? ['grey', ...own] : own;
}

/** @type {(engine: import('./project.js').Engine, place: Place, sources: Source[]) => Promise<View>} */
export async function autoView(engine, { id, slice }, sources) {
  const windows = await Promise.all(sources.map((source) => engine.autoWindow(id, slice, source)));
  return { sources, windows, isAuto: true };
}

/**
 * What the model's file asks for, as far as this image has it.
 * @type {(place: Place, model: Model) => { sources: Source[], windows?: Window[], isAuto: boolean } | undefined}
 */
function askedView(place, model) {
  const { channels, window, maxValue = place.facts.maxValue, percentiles } = model.segmentation ?? {};
  if (!channels) return undefined;
  /** @type {readonly Source[]} */
  const listed = typeof channels === 'string' ? NAMED_SOURCES[channels] : channels;
  const sources = [...new Set(listed)];
  if (!sources.length || !sources.every((source) => sourcesOf(place, model).includes(source))) return undefined;
  const pairs = /** @type {Window[]} */ (Array.isArray(window?.[0]) ? window : listed.map(() => window));
  const hasWindow = window && maxValue === place.facts.maxValue;
  return {
    sources,
    windows: hasWindow ? sources.map((source) => pairs[listed.indexOf(source)]) : undefined,
    isAuto: Boolean(percentiles),
  };
}

/**
 * A photograph is shown as it is. A microscope seldom fills its range, so anything else gets its contrast stretched.
 * @type {(engine: import('./project.js').Engine, place: Place, model: Model) => Promise<View>}
 */
export async function defaultView(engine, place, model) {
  const { channels, maxValue } = place.facts;
  const isPhotograph = channels === 3 && maxValue === 255;
  const { sources, windows, isAuto } = askedView(place, model) ?? {
    sources: sourcesOf(place, model).slice(0, model.inputs),
    isAuto: !isPhotograph,
  };
  if (!windows && isAuto) return autoView(engine, place, sources);
  return { sources, windows: windows ?? sources.map(() => [0, maxValue]), isAuto: false };
}
