// Answers what a tiled run stops for: it reports progress, and carries the parts of streamed tensors.
import type { Tensor } from 'onnxruntime-common';
import type { Reader, Region, RunProgress, Writer } from '../base/options.js';
import { failure } from '../base/platform.js';
import { type Pointer, TRANSFER } from '../wasm/abi.js';
import type { Port } from '../wasm/ports.js';
import type { Runtime } from '../wasm/runtime.js';
import { fillTensor, formOf, readTensor } from '../wasm/tensors.js';

export interface TileSettings {
  onProgress?: ((progress: RunProgress) => unknown) | undefined;
  /** By the name of an output. */
  writers?: ReadonlyMap<string, Writer> | undefined;
}

export const isReader = (feed: unknown): feed is Reader => typeof (feed as Reader | undefined)?.read === 'function';

/** One for each run. */
export class TileServer {
  private reported = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly session: Pointer,
    private readonly ports: { inputs: readonly Port[]; outputs: readonly Port[] },
    private readonly feeds: Readonly<Record<string, unknown>>,
    private readonly settings: TileSettings,
  ) {}

  /** For each pause, and for the end. The run may go on when the result has settled. */
  readonly serve = (): Promise<void> | undefined => {
    const transfer = this.runtime.c.dn_wasm_transfer(this.session);
    return transfer || this.settings.onProgress ? this.answer(transfer) : undefined;
  };

  private async answer(transfer: Pointer): Promise<void> {
    const [done = 0, total = 0] = [false, true].map((which) => this.runtime.c.dn_wasm_progress(this.session, which));
    if (done > this.reported) await this.settings.onProgress?.({ done, total });
    this.reported = done;
    if (transfer) await this.carry(transfer);
  }

  private async carry(transfer: Pointer): Promise<void> {
    const { runtime } = this;
    const [part, whole] = [runtime.word(transfer), runtime.word(transfer + TRANSFER.whole)];
    const { type, dims: shape } = formOf(runtime, part);
    const start = runtime.readDims(transfer + TRANSFER.start, shape.length);
    const region: Region = { start, shape, dims: formOf(runtime, whole).dims };
    const port = runtime.c.dn_wasm_port(whole);
    const { name } = (port < 0 ? this.ports.outputs[~port] : this.ports.inputs[port]) as Port;
    try {
      if (port < 0) return void (await this.settings.writers?.get(name)?.write(region, readTensor(runtime, part).data));
      const data = await (this.feeds[name] as Reader).read(region);
      fillTensor(runtime, part, { type: type.name, dims: shape, data } as unknown as Tensor);
    } catch (cause) {
      throw failure(`${port < 0 ? 'output' : 'input'} "${name}" at [${start}]`, cause);
    }
  }
}
