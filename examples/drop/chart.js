// Bars that show which operators take a run's time.
import { byId, element } from '../page.js';

const BARS_SHOWN = 7;

/**
 * @param {string} backend
 * @param {import('dunlin').Profile['kernels']} kernels
 */
export function chart(backend, kernels) {
  /** @type {Map<string, number>} */
  const times = new Map();
  for (const { kind, nodes, milliseconds } of kernels) {
    const name = [...new Set(nodes.map(({ operator }) => operator))].join(' + ') || kind;
    times.set(name, (times.get(name) ?? 0) + milliseconds);
  }
  /** @param {[string, number][]} entries */
  const sum = (entries) => entries.reduce((total, [, time]) => total + time, 0);
  const groups = [...times].sort((a, b) => b[1] - a[1]);
  if (groups.length > BARS_SHOWN) groups.push(['All the rest', sum(groups.splice(BARS_SHOWN - 1))]);
  const bars = groups.map(([name, time]) => {
    const share = `${((100 * time) / (sum(groups) || 1)).toFixed(0)}%`;
    const bar = element('li', {}, element('span', {}, name), element('b', {}, share));
    bar.style.setProperty('--share', share);
    return bar;
  });
  byId('chart-title').textContent = `Where the time goes on ${backend}`;
  byId('chart').replaceChildren(...(bars.length ? bars : ['No kernel was timed: this GPU may have no clock.']));
}
