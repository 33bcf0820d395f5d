// Plays the core's lists of commands on WebGL.
import { CommandPlayer, DRAW, LABEL, READ, SUBMIT, WRITE } from '../gpu/commands.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { WebGl } from './context.js';
import type { Program } from './programs.js';
import { Stopwatch } from './stopwatch.js';
import { rectangleOf, type Texture } from './textures.js';

/** The words of a draw before its buffers. */
const DRAW_HEAD = 6;

export class WebGlPlayer extends CommandPlayer<Texture, Program> {
  // While a list is being played.
  private readonly reads: { copy: WebGLBuffer; address: Pointer; bytes: number }[] = [];
  private stopwatch: Stopwatch | undefined;

  constructor(
    runtime: Runtime,
    core: Pointer,
    private readonly context: WebGl,
  ) {
    super(runtime, core, context);
  }

  protected async perform(obeyAll: () => void): Promise<void> {
    const { gl, timer } = this.context;
    this.stopwatch = this.laps && timer ? new Stopwatch(gl, timer, this.laps) : undefined;
    try {
      await this.context.perform(() => {
        try {
          obeyAll();
        } finally {
          this.stopwatch?.stop();
        }
      });
      await this.stopwatch?.read();
      for (const { copy, address, bytes } of this.reads) {
        gl.bindBuffer(gl.PIXEL_PACK_BUFFER, copy);
        gl.getBufferSubData(gl.PIXEL_PACK_BUFFER, 0, this.runtime.heap.bytes.subarray(address, address + bytes));
      }
      if (this.context.lost) throw this.context.lost;
    } finally {
      for (const { copy } of this.reads.splice(0)) gl.deleteBuffer(copy);
    }
  }

  protected obey(command: number, words: Uint32Array, at: number, end: number): void {
    const [name = 0, address = 0, bytes = 0] = words.subarray(at + 1);
    if (command === DRAW) this.draw(words.subarray(at, end));
    if (command === WRITE) this.buffer(name).buffer.write(this.runtime.heap.words, address, bytes);
    if (command === READ) this.reads.push({ copy: this.buffer(name).buffer.startRead(bytes), address, bytes });
    if (command === SUBMIT) this.context.gl.flush();
    if (command === LABEL) this.stopwatch?.stop(this.runtime.string(name));
  }

  private draw(words: Uint32Array): void {
    const { gl } = this.context;
    const [, name = 0, first = 0, end = 0, instances = 0, mask = 0] = words;
    const program = this.shader(name);
    for (let i = 0; i < program.count; i++) {
      const { buffer } = this.buffer(words[DRAW_HEAD + i] as number);
      if ((program.written >> i) & 1) buffer.target();
      else buffer.sample(i);
    }
    program.use(mask, words.subarray(DRAW_HEAD + program.count));
    gl.viewport(...rectangleOf(first, end));
    this.stopwatch?.start();
    gl.drawArraysInstanced(gl.TRIANGLES, 0, 3, instances);
  }
}
