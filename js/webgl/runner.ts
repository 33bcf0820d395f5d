// Runs one session on WebGL. Its inputs and outputs are always on the CPU.
import type { Tensor } from 'onnxruntime-common';
import { GpuRunner, type Prepared, type Wanted } from '../gpu/runner.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { readTensor, writeTensor } from '../wasm/tensors.js';
import type { WebGl } from './context.js';
import { WebGlPlayer } from './player.js';

export class WebGlRunner extends GpuRunner<WebGl> {
  readonly player: WebGlPlayer;

  constructor(runtime: Runtime, session: Pointer, context: WebGl) {
    super(runtime, session, context);
    this.player = new WebGlPlayer(runtime, this.core, context);
  }

  /** This fails, with the advice that a wasm session gives for a tensor on WebGPU. */
  borrow(tensor: Tensor): Pointer {
    return writeTensor(this.runtime, tensor);
  }

  prepare({ tensor, target }: Wanted): Prepared {
    const { runtime } = this;
    if (!runtime.c.dn_tensor_data(tensor)) runtime.check(runtime.c.dn_wasm_fetch(this.core, tensor, runtime.error));
    return { finish: () => readTensor(runtime, tensor, target) };
  }
}
