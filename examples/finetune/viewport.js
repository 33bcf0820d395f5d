// Zooms and pans a sheet inside its stage, and tells strokes from the gestures that do so.

const MOST_ZOOM = 64;
/** The zoom doubles for this many pixels of a wheel's travel. A touchpad's pinch comes as a wheel with Ctrl, in small steps. */
const WHEEL = { pixels: 300, pinchPixels: 80, lineHeight: 30 };

/** @typedef {[x: number, y: number]} Point */
/**
 * @typedef {object} Painter Its points are in the sheet's pixels.
 * @property {() => boolean} isPainting whether a drag paints; otherwise it pans
 * @property {(point: Point) => void} extend
 * @property {() => void} finish
 * @property {() => void} cancel
 */

/** @type {(points: Point[]) => Point} */
const middleOf = (points) => [
  points.reduce((sum, [x]) => sum + x, 0) / points.length,
  points.reduce((sum, [, y]) => sum + y, 0) / points.length,
];
/** @type {(points: Point[]) => number} */
const spanOf = ([first, second]) => (second && Math.hypot(first[0] - second[0], first[1] - second[1])) || 1;

export class Viewport {
  zoom = 1;
  #left = 0;
  #top = 0;
  #size = { width: 1, height: 1 };
  #isFitted = true;
  #isStroke = false;
  /** @type {Map<number, Point>} The pointers that are down. */
  #pointers = new Map();
  #stage;
  #sheet;
  #painter;

  /**
   * @param {HTMLElement} stage
   * @param {HTMLElement} sheet
   * @param {Painter} painter
   */
  constructor(stage, sheet, painter) {
    this.#stage = stage;
    this.#sheet = sheet;
    this.#painter = painter;
    stage.onpointerdown = (event) => this.#press(event);
    stage.onpointermove = (event) => this.#move(event);
    stage.onpointerup = stage.onpointercancel = (event) => this.#release(event);
    stage.addEventListener('wheel', (event) => this.#turnWheel(event), { passive: false });
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.#place())).observe(stage);
  }

  /** A sheet of the same size keeps its place, as the slices of a stack must. @param {{ width: number, height: number }} size */
  setSize({ width, height }) {
    if (width === this.#size.width && height === this.#size.height) return;
    this.#size = { width, height };
    Object.assign(this.#sheet.style, { width: `${width}px`, height: `${height}px` });
    this.fit();
  }

  fit() {
    this.zoomBy(0);
  }

  /** The point of the stage stays still. It is never zoomed out past the whole sheet, unless to its own size. */
  zoomBy(/** @type {number} */ factor, [x, y] = [this.#stage.clientWidth / 2, this.#stage.clientHeight / 2]) {
    const fitted = Math.min(this.#stage.clientWidth / this.#size.width, this.#stage.clientHeight / this.#size.height);
    const zoom = Math.max(fitted, Math.min(this.zoom * factor, MOST_ZOOM));
    this.#left = x - ((x - this.#left) * zoom) / this.zoom;
    this.#top = y - ((y - this.#top) * zoom) / this.zoom;
    this.zoom = zoom;
    this.#isFitted = zoom === fitted;
    this.#place();
  }

  /** A sheet that is smaller than the stage is centred, and a larger one covers it. */
  #place() {
    /** @type {(offset: number, room: number) => number} */
    const held = (offset, room) => (room >= 0 ? room / 2 : Math.min(0, Math.max(offset, room)));
    this.#left = held(this.#left, this.#stage.clientWidth - this.zoom * this.#size.width);
    this.#top = held(this.#top, this.#stage.clientHeight - this.zoom * this.#size.height);
    this.#sheet.style.transform = `translate(${this.#left}px, ${this.#top}px) scale(${this.zoom})`;
    this.#sheet.style.imageRendering = this.zoom > 3 ? 'pixelated' : 'auto';
    this.#stage.dispatchEvent(new Event('zoom'));
  }

  /** @type {(event: MouseEvent) => Point} */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.#stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** @param {Point} point on the stage */
  #paintTo([x, y]) {
    this.#painter.extend([(x - this.#left) / this.zoom, (y - this.#top) / this.zoom]);
  }

  /** A second finger makes a pinch of what began as a stroke. @param {PointerEvent} event */
  #press(event) {
    const [isMain, isWheel] = [event.button === 0 && !event.ctrlKey, event.button === 1];
    if (!isMain && !isWheel) return;
    this.#stage.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.pointOf(event));
    if (this.#isStroke) this.#painter.cancel();
    this.#isStroke = this.#pointers.size === 1 && isMain && !event.shiftKey && this.#painter.isPainting();
    if (this.#isStroke) this.#paintTo(this.pointOf(event));
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (!this.#pointers.has(event.pointerId)) return;
    const before = [...this.#pointers.values()];
    const after = [...this.#pointers.set(event.pointerId, this.pointOf(event)).values()];
    if (this.#isStroke) return this.#paintTo(after[0]);
    const [from, to] = [middleOf(before), middleOf(after)];
    this.#left += to[0] - from[0];
    this.#top += to[1] - from[1];
    this.zoomBy(spanOf(after) / spanOf(before), to);
  }

  /** @param {PointerEvent} event */
  #release({ pointerId, type }) {
    if (!this.#pointers.delete(pointerId) || !this.#isStroke) return;
    this.#isStroke = false;
    if (type === 'pointercancel') this.#painter.cancel();
    else this.#painter.finish();
  }

  /** @param {WheelEvent} event */
  #turnWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL.lineHeight);
    this.zoomBy(2 ** (-pixels / (event.ctrlKey ? WHEEL.pinchPixels : WHEEL.pixels)), this.pointOf(event));
  }
}
