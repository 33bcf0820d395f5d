// A context's programs.
import { until } from './waiting.js';

export class Program {
  private readonly mask: WebGLUniformLocation | null;
  private readonly parameters: WebGLUniformLocation | null;

  /** `written` has the bit of the one buffer, of `count`, that is drawn into. Any other, i, is on texture unit i. */
  private constructor(
    private readonly gl: WebGL2RenderingContext,
    private readonly program: WebGLProgram,
    readonly count: number,
    readonly written: number,
  ) {
    this.mask = gl.getUniformLocation(program, 'mask');
    this.parameters = gl.getUniformLocation(program, 'p');
    gl.useProgram(program);
    for (let i = 0; i < count; i++) gl.uniform1i(gl.getUniformLocation(program, `b${i}`), i);
  }

  /** It asks nothing until it has waited, so the programs of a list compile side by side. */
  static async compile(gl: WebGL2RenderingContext, text: string, count: number, written: number): Promise<Program> {
    const parallel = gl.getExtension('KHR_parallel_shader_compile');
    const program = gl.createProgram();
    const shaders = text.split('\f').flatMap((source, i) => {
      const shader = gl.createShader(i ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER);
      if (!shader) return [];
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
      return [shader];
    });
    gl.linkProgram(program);
    await until(gl, () => !parallel || gl.getProgramParameter(program, parallel.COMPLETION_STATUS_KHR));
    try {
      if (gl.getProgramParameter(program, gl.LINK_STATUS)) return new Program(gl, program, count, written);
      const log = shaders.map((shader) => gl.getShaderInfoLog(shader)).join('') || gl.getProgramInfoLog(program);
      throw new Error(`a shader did not compile: ${log}`);
    } finally {
      for (const shader of shaders) gl.deleteShader(shader);
    }
  }

  use(mask: number, parameters: Uint32Array): void {
    const { gl } = this;
    gl.useProgram(this.program);
    gl.colorMask(!!(mask & 1), !!(mask & 2), !!(mask & 4), !!(mask & 8));
    if (this.mask) gl.uniform1ui(this.mask, mask);
    if (this.parameters) gl.uniform4uiv(this.parameters, parameters);
  }
}
