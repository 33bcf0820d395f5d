// Finds a WebGL2 context, and keeps what all its sessions share.
import { env } from '../base/env.js';
import { BufferPool } from '../gpu/buffers.js';
import type { Gpu } from '../gpu/device.js';
import { ShaderCache } from '../gpu/shaders.js';
import { Program } from './programs.js';
import type { Timer } from './stopwatch.js';
import { TEXEL_BYTES, Texture, WIDTH } from './textures.js';
import { until } from './waiting.js';

/** Drivers refuse textures well below the size that their limits allow. */
const MAX_ROWS = 16384;

export class WebGl {
  readonly limits: Gpu['limits'];
  readonly buffers: BufferPool<Texture>;
  readonly shaders: ShaderCache<Program>;
  readonly renderer: string;
  readonly timer: Timer | null;

  private turn: Promise<unknown> = Promise.resolve();

  constructor(readonly gl: WebGL2RenderingContext) {
    // A viewport that is too tall is cut short without an error.
    const [, drawnRows] = gl.getParameter(gl.MAX_VIEWPORT_DIMS);
    const largest = WIDTH * TEXEL_BYTES * Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE), drawnRows, MAX_ROWS);
    this.limits = [largest, gl.getParameter(gl.MAX_TEXTURE_IMAGE_UNITS), 0, 0, 256];
    this.buffers = new BufferPool((bytes) => new Texture(gl, bytes), largest);
    this.shaders = new ShaderCache((text, count, written) => Program.compile(gl, text, count, written));
    const names = gl.getExtension('WEBGL_debug_renderer_info');
    this.renderer = gl.getParameter(names?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
    this.timer = gl.getExtension('EXT_disjoint_timer_query_webgl2');
  }

  /** The size of all the textures, in use or free. */
  get bytes(): number {
    return this.buffers.bytes;
  }

  get canTime(): boolean {
    return this.timer !== null;
  }

  get lost(): Error | undefined {
    return this.gl.isContextLost() ? new Error('the WebGL context was lost; create the session again') : undefined;
  }

  removeSession(): void {
    this.buffers.destroyFree();
  }

  /**
   * Calls `record`, and waits until the GPU has done that. It rejects if WebGL refused any of it. Sessions take
   * turns, since an error belongs to the whole context.
   */
  perform(record: () => void): Promise<void> {
    const done = this.turn.then(async () => {
      const failures: unknown[] = [];
      try {
        record();
      } catch (error) {
        failures.push(error);
      }
      const distrust = this.buffers.endPlay();
      await this.finish();
      const error = this.lost ?? this.takeError() ?? failures[0];
      if (!error) return;
      distrust();
      throw error;
    });
    this.turn = done.catch(() => {});
    return done;
  }

  private async finish(): Promise<void> {
    const { gl } = this;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    if (!fence) return;
    gl.flush();
    await until(gl, () => gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.SIGNALED);
    gl.deleteSync(fence);
  }

  /** Running out of memory says most, since it makes later commands invalid too. */
  private takeError(): Error | undefined {
    const { gl } = this;
    const codes: GLenum[] = [];
    for (let code = gl.getError(); code; code = gl.getError()) codes.push(code);
    if (codes.includes(gl.OUT_OF_MEMORY)) return new Error('the GPU failed: it is out of memory');
    return codes.length ? new Error(`the GPU failed with WebGL's error ${codes}`) : undefined;
  }
}

let shared: WebGl | undefined;

/** Some browsers have an OffscreenCanvas with no WebGL. */
function createContext(): WebGL2RenderingContext | null | undefined {
  const options: WebGLContextAttributes = {
    antialias: false,
    depth: false,
    powerPreference: env.webgpu.powerPreference,
  };
  const offscreen = globalThis.OffscreenCanvas && new OffscreenCanvas(1, 1).getContext('webgl2', options);
  return offscreen ?? globalThis.document?.createElement('canvas').getContext('webgl2', options);
}

/** The context of `env.webgl`, which is made on first use and again after a loss. */
export function acquireWebGl(): WebGl {
  if (shared && !shared.lost) return shared;
  const context = createContext();
  if (!context) throw new Error('WebGL2 is missing or turned off');
  Object.assign(env.webgl, { context });
  shared = new WebGl(context);
  return shared;
}
