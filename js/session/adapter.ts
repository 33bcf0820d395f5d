// The two files of a LoRA adapter, as Hugging Face's PEFT has them.
import { checkKind } from '../base/checks.js';
import { failure } from '../base/platform.js';
import { classOf, type Source, toSource } from '../base/sources.js';
import type { Adapter } from '../host/adapter.js';
import { openFile } from '../load/files.js';

export type AdapterFile = string | Source | ArrayBufferLike;

/** What adapter_config.json holds. */
export interface AdapterConfig {
  r: number;
  lora_alpha: number;
  [setting: string]: unknown;
}

/** With any of these, adding B A to the model's own weights would give another answer than PEFT's. */
const UNSUPPORTED = ['use_dora', 'use_qalora', 'alpha_pattern', 'alora_invocation_tokens', 'layer_replication'];
const CHANGES_WEIGHTS = /^(pissa|olora|corda|lora_ga)/;

const isSet = (value: unknown): boolean => (typeof value === 'object' ? Object.keys(value ?? {}).length > 0 : !!value);

async function readWhole(file: AdapterFile): Promise<ArrayBuffer> {
  const source = toSource(file, "an adapter's file");
  if (ArrayBuffer.isView(source)) return new Uint8Array(source).buffer;
  const parts: Uint8Array<ArrayBuffer>[] = [];
  for await (const chunk of (await openFile(source, new AbortController().signal)).chunks())
    parts.push(new Uint8Array(chunk));
  return new Blob(parts).arrayBuffer();
}

async function readConfig(config: AdapterConfig | AdapterFile): Promise<AdapterConfig> {
  if (typeof config === 'object' && !classOf(config)) return { ...(config as AdapterConfig) };
  try {
    return { ...JSON.parse(new TextDecoder().decode(await readWhole(config as AdapterFile))) };
  } catch (cause) {
    throw failure("the adapter's config", cause);
  }
}

function unsupportedSetting(config: AdapterConfig): string | undefined {
  if ((config.peft_type ?? 'LORA') !== 'LORA') return 'peft_type';
  if (CHANGES_WEIGHTS.test(String(config.init_lora_weights))) return 'init_lora_weights';
  if (config.use_rslora && isSet(config.rank_pattern)) return 'rank_pattern';
  return UNSUPPORTED.find((setting) => isSet(config[setting]));
}

/** The core divides it by the rank, and rank-stabilised LoRA by the rank's root. */
function alphaOf(config: AdapterConfig): number {
  const setting = unsupportedSetting(config);
  if (setting) throw new Error(`the adapter's "${setting}": ${JSON.stringify(config[setting])} is not supported`);
  const alpha = config.lora_alpha * (config.use_rslora ? Math.sqrt(config.r) : 1);
  checkKind("the adapter's config", 'an object with r and a positive lora_alpha', alpha > 0);
  return alpha;
}

/** @internal Bytes are copied at once. */
export async function loadAdapter(file: AdapterFile, config?: AdapterConfig | AdapterFile): Promise<Adapter> {
  const [buffer, alpha] = await Promise.all([
    readWhole(file),
    config === undefined ? 0 : readConfig(config).then(alphaOf),
  ]);
  return { buffer, alpha };
}

/** @internal For a file that the core has saved, whose first tensor is an A. */
export function configOf(weights: Uint8Array): AdapterConfig {
  const length = new DataView(weights.buffer, weights.byteOffset).getUint32(0, true);
  const { __metadata__, ...tensors } = JSON.parse(new TextDecoder().decode(weights.subarray(8, 8 + length)));
  const names = Object.keys(tensors);
  return {
    peft_type: 'LORA',
    r: tensors[names[0] as string].shape[0],
    lora_alpha: Number(__metadata__.lora_alpha),
    target_modules: names.flatMap((name) => /^base_model\.model\.(.*)\.lora_A\.weight$/.exec(name)?.slice(1) ?? []),
  };
}
