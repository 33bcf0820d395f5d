// The loss curve, on a logarithmic scale.

const PLOT = { left: 44, right: 318, top: 8, bottom: 92 };
const LEAST_LOSS = 1e-6;
const MOST_POINTS = 120;

/** The means of runs of steps, since each step has other crops. @param {number[]} losses */
function smoothed(losses) {
  const run = Math.ceil(losses.length / MOST_POINTS);
  const runs = Array.from({ length: Math.ceil(losses.length / run) }, (_, index) =>
    losses.slice(index * run, (index + 1) * run),
  );
  return runs.map((part) => part.reduce((sum, loss) => sum + loss) / part.length);
}

/**
 * @param {Element} svg
 * @param {number[]} losses
 */
export function drawCurve(svg, losses) {
  const powers = smoothed(losses).map((loss) => Math.log10(Math.max(loss, LEAST_LOSS)));
  const low = Math.floor(powers.reduce((least, power) => Math.min(least, power), -2));
  const high = Math.ceil(powers.reduce((most, power) => Math.max(most, power), 0));
  /** @param {number} power */
  const heightOf = (power) => PLOT.top + ((PLOT.bottom - PLOT.top) * (high - power)) / (high - low);

  let rules = '';
  for (let power = low; power <= high; power++) {
    const y = heightOf(power);
    const name = Math.abs(power) > 3 ? `1e${power}` : Number(`1e${power}`);
    rules += `<line x1="${PLOT.left}" x2="${PLOT.right}" y1="${y}" y2="${y}"/><text y="${y + 4}">${name}</text>`;
  }
  const stride = (PLOT.right - PLOT.left) / Math.max(powers.length - 1, 50);
  const points = powers.map((power, step) => `${PLOT.left + stride * step},${heightOf(power)}`);
  svg.innerHTML = `${rules}<polyline points="${points.join(' ')}"/>`;
}
