// Plays a native test's commands with the package's own player. `make` bundles it, for Node and for pages.
import { acquireGpu } from '../../js/gpu/acquire.ts';
import { Player } from '../../js/gpu/player.ts';
import { acquireWebGl } from '../../js/webgl/context.ts';
import { WebGlPlayer } from '../../js/webgl/player.ts';

/** Gives the device's limits as the core takes them, and `play`, which answers a message of relay.c. */
export async function openRelay(entryPoint, fullLimits) {
  globalThis.navigator ??= {};
  if (!navigator.gpu) navigator.gpu = entryPoint;
  const gpu = await acquireGpu(fullLimits ? undefined : await (await entryPoint.requestAdapter()).requestDevice());
  gpu.addSession();
  return relayTo(gpu, Player);
}

/** Likewise, in a page. */
export const openWebGlRelay = () => relayTo(acquireWebGl(), WebGlPlayer);

function relayTo(gpu, CommandPlayer) {
  // The player sees a memory that holds the message's bytes, then its words.
  let list;
  const runtime = {
    c: { dn_wasm_commands() {}, dn_wasm_timed() {}, dn_wasm_played() {} },
    check() {},
    result: 0,
    word: (address) => list[address / 4],
    string(address) {
      const { bytes } = runtime.heap;
      return new TextDecoder().decode(bytes.subarray(address, bytes.indexOf(0, address)));
    },
  };
  const player = new CommandPlayer(runtime, 0, gpu);

  // Names are addresses, which here have 64 bits.
  const names = new Map();
  function narrow(word) {
    if (word < 2n ** 32n) return Number(word);
    if (!names.has(word)) names.set(word, names.size + 1);
    return names.get(word);
  }

  async function play(message) {
    const [count, size] = Array.from(new BigUint64Array(message.buffer, 0, 2), Number);
    const bytes = new Uint8Array(size + 4 * count);
    runtime.heap = { bytes, words: new Uint32Array(bytes.buffer) };
    bytes.set(message.subarray(16 + 8 * count));
    runtime.heap.words.set(Array.from(new BigUint64Array(message.buffer, 16, count), narrow), size / 4);
    list = [size, count, 0];
    await player.play();
    return bytes.slice(0, size);
  }
  return { limits: [...gpu.limits.with(2, gpu.offeredOptions ?? 0), gpu.device ? 0 : 1], play };
}
