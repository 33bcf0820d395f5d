// Times draws by the GPU's own clock, for one list of commands.
import type { Lap } from '../base/profile.js';
import { until } from './waiting.js';

/** The extension EXT_disjoint_timer_query_webgl2. */
export interface Timer {
  TIME_ELAPSED_EXT: GLenum;
}

export class Stopwatch {
  private readonly queries: { label: string; query: WebGLQuery }[] = [];
  private label = '';
  private isRunning = false;

  constructor(
    private readonly gl: WebGL2RenderingContext,
    private readonly timer: Timer,
    private readonly laps: Lap[],
  ) {}

  start(): void {
    if (this.isRunning) return;
    const query = this.gl.createQuery();
    this.queries.push({ label: this.label, query });
    this.gl.beginQuery(this.timer.TIME_ELAPSED_EXT, query);
    this.isRunning = true;
  }

  stop(nextLabel = ''): void {
    if (this.isRunning) this.gl.endQuery(this.timer.TIME_ELAPSED_EXT);
    this.isRunning = false;
    this.label = nextLabel;
  }

  /** WebGL gives only lengths, so the laps are laid end to end. */
  async read(): Promise<void> {
    const { gl, laps, queries } = this;
    await until(gl, () => queries.every(({ query }) => gl.getQueryParameter(query, gl.QUERY_RESULT_AVAILABLE)));
    for (const { label, query } of queries) {
      const start = laps.at(-1)?.end ?? 0n;
      laps.push({ label, start, end: start + BigInt(gl.getQueryParameter(query, gl.QUERY_RESULT) ?? 0) });
      gl.deleteQuery(query);
    }
  }
}
