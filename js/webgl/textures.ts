// The core's buffers as textures: 32-bit words, four to a texel, in rows of a fixed width. They are integer
// textures, which every WebGL2 can draw into, and which keep each bit of a NaN or an int64.

/** As DN_TEXTURE_WIDTH in src/gpu/webgl/webgl.h. */
export const WIDTH = 2048;
export const TEXEL_BYTES = 16;

type Rectangle = [x: number, y: number, width: number, height: number];

/** The smallest that holds a range of texels. */
export function rectangleOf(first: number, end: number): Rectangle {
  const y = Math.floor(first / WIDTH);
  const height = Math.ceil(end / WIDTH) - y;
  return height > 1 ? [0, y, WIDTH, height] : [first % WIDTH, y, end - first, 1];
}

const texelsIn = (bytes: number): number => Math.ceil(bytes / TEXEL_BYTES);

export class Texture {
  private readonly texture: WebGLTexture;
  private framebuffer: WebGLFramebuffer | null = null;

  constructor(
    private readonly gl: WebGL2RenderingContext,
    bytes: number,
  ) {
    const [, , width, height] = rectangleOf(0, texelsIn(bytes));
    this.texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, this.texture);
    gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA32UI, width, height);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
  }

  sample(unit: number): void {
    this.gl.activeTexture(this.gl.TEXTURE0 + unit);
    this.gl.bindTexture(this.gl.TEXTURE_2D, this.texture);
  }

  /** Makes it what is drawn into and read from. */
  target(): void {
    const { gl } = this;
    const isNew = !this.framebuffer;
    this.framebuffer ??= gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffer);
    if (isNew) gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.texture, 0);
  }

  /** It takes whole texels from the memory, whose blocks have room to spare. */
  write(memory: Uint32Array, address: number, bytes: number): void {
    const { gl } = this;
    const texels = texelsIn(bytes);
    const inWholeRows = texels - (texels % WIDTH);
    gl.bindTexture(gl.TEXTURE_2D, this.texture);
    for (const [first, end] of [
      [0, inWholeRows],
      [inWholeRows, texels],
    ] as const) {
      const words = memory.subarray(address / 4 + 4 * first, address / 4 + 4 * end);
      if (first < end)
        gl.texSubImage2D(gl.TEXTURE_2D, 0, ...rectangleOf(first, end), gl.RGBA_INTEGER, gl.UNSIGNED_INT, words);
    }
  }

  /** Starts a copy of its first bytes into a new buffer, which does not wait for the GPU. */
  startRead(bytes: number): WebGLBuffer {
    const { gl } = this;
    const [x, y, width, height] = rectangleOf(0, texelsIn(bytes));
    const buffer = gl.createBuffer();
    this.target();
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, buffer);
    gl.bufferData(gl.PIXEL_PACK_BUFFER, width * height * TEXEL_BYTES, gl.STREAM_READ);
    gl.readPixels(x, y, width, height, gl.RGBA_INTEGER, gl.UNSIGNED_INT, 0);
    return buffer;
  }

  destroy(): void {
    this.gl.deleteFramebuffer(this.framebuffer);
    this.gl.deleteTexture(this.texture);
  }
}
