// Paints labels. A canvas would blend the edges of a stroke into other classes.

/** @typedef {import('./viewport.js').Point} Point */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */

/** From any point some pixel's centre is this near, so the thinnest stroke has no gaps. */
const LEAST_RADIUS = Math.SQRT1_2;

/**
 * Labels the pixels near a line, and gives a box that holds them all, which may be empty.
 * @param {Uint8Array} labels
 * @param {{ width: number, height: number }} size
 * @param {[from: Point, to: Point]} line
 * @param {{ label: number, radius: number }} brush
 * @returns {Box}
 */
export function paintLine(labels, { width, height }, [[fromX, fromY], [toX, toY]], brush) {
  const radius = Math.max(brush.radius, LEAST_RADIUS);
  const [left, right] = [
    Math.max(0, Math.floor(Math.min(fromX, toX) - radius)),
    Math.min(width, Math.ceil(Math.max(fromX, toX) + radius)),
  ];
  const [top, bottom] = [
    Math.max(0, Math.floor(Math.min(fromY, toY) - radius)),
    Math.min(height, Math.ceil(Math.max(fromY, toY) + radius)),
  ];
  const [alongX, alongY] = [toX - fromX, toY - fromY];
  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) {
      const [offX, offY] = [x + 0.5 - fromX, y + 0.5 - fromY];
      const share = Math.min(Math.max((offX * alongX + offY * alongY) / (alongX ** 2 + alongY ** 2) || 0, 0), 1);
      if ((offX - share * alongX) ** 2 + (offY - share * alongY) ** 2 <= radius ** 2)
        labels[y * width + x] = brush.label;
    }
  }
  return { x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) };
}
