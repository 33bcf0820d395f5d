// Which of the core's variants suit a device. js/session/calibration.ts measures that, and this keeps it between visits.
import { env } from '../base/env.js';

/** The bits of `dn_gpu_option`. Those from SUBGROUPS on need an optional feature. */
export const [LARGE_TILES, TILED_ATTENTION, WINOGRAD, SUBGROUPS, PACKED_DOTS, HALVES, SUBGROUP_MATRICES] = [
  1, 2, 4, 8, 16, 32, 64,
];
/** Those that are taken to help until the device has been measured. */
const LIKELY = TILED_ATTENTION | WINOGRAD;

export const MATRIX_FEATURE = 'chromium-experimental-subgroup-matrix' as GPUFeatureName;
const MATRIX_WORKGROUP_BYTES = 32768;

const CACHE_NAME = 'dunlin-gpu';
/** The cache wants a URL. It is never fetched. */
const KEY = 'https://dunlin.invalid/tuning';

/** As in `dn_gpu_limits`. */
export type Tuning = readonly [options: number, busyThreads: number];

type MatrixConfig = { componentType: string; resultComponentType: string; M: number; N: number; K: number };

function hasMatrices({ features, adapterInfo, limits }: GPUDevice): boolean {
  const { subgroupMinSize, subgroupMaxSize, subgroupMatrixConfigs } = (adapterInfo ?? {}) as GPUAdapterInfo & {
    subgroupMatrixConfigs?: MatrixConfig[];
  };
  const suits = (c: MatrixConfig): boolean =>
    `${[c.componentType, c.resultComponentType, c.M, c.N, c.K]}` === 'f16,f32,16,16,16';
  return (
    features.has(MATRIX_FEATURE) &&
    subgroupMinSize === 32 &&
    subgroupMaxSize === 32 &&
    limits.maxComputeWorkgroupStorageSize >= MATRIX_WORKGROUP_BYTES &&
    !!subgroupMatrixConfigs?.some(suits)
  );
}

/** The options that a device has the features for, whether or not they work. */
export function offeredOptions(device: GPUDevice, language: WGSLLanguageFeatures | undefined): number {
  const { features } = device;
  const subgroups = features.has('subgroups') && language?.has('subgroup_id');
  const halves = features.has('shader-f16');
  return (
    LARGE_TILES |
    LIKELY |
    (subgroups ? SUBGROUPS : 0) |
    (language?.has('packed_4x8_integer_dot_product') ? PACKED_DOTS : 0) |
    (halves ? HALVES : 0) |
    (subgroups && halves && hasMatrices(device) ? SUBGROUP_MATRICES : 0)
  );
}

/** Until the device has been measured, and for exact sessions. The makers of cards are taken to make the large GPUs. */
export function guessTuning({ adapterInfo }: GPUDevice): Tuning {
  if (adapterInfo?.isFallbackAdapter) return [LIKELY, 1 << 6];
  return [LIKELY, /nvidia|amd/.test(adapterInfo?.vendor) ? 1 << 16 : 1 << 14];
}

/** A tuning holds for one `device`, in one version of the browser and of Dunlin. */
const subjectOf = (device: string): string => `${device} ${navigator.userAgent} ${env.versions.dunlin}`;

/** There is no storage in Node, or where the user has turned it off. The device is then measured at each visit. */
async function loadTuning(device: string): Promise<Tuning | undefined> {
  try {
    const { subject, tuning } = await ((await caches.match(KEY, { cacheName: CACHE_NAME })) as Response).json();
    const [options, busyThreads] = tuning;
    return subject === subjectOf(device) && busyThreads >= 1 ? [options, busyThreads] : undefined;
  } catch {
    return undefined;
  }
}

async function saveTuning(device: string, tuning: Tuning): Promise<void> {
  try {
    await (await caches.open(CACHE_NAME)).put(KEY, Response.json({ subject: subjectOf(device), tuning }));
  } catch {
    // As above.
  }
}

/** The first answer, and what is compiled just after it, come first. */
const CALIBRATION_DELAY_MS = 1000;

/** A device's present tuning, and when to measure it. */
export class Tuner {
  /** Undefined until it has been loaded or measured. */
  known: Tuning | undefined;
  /** Set by the first session that would follow the result. It gives undefined if it could not finish. */
  measure: (() => Promise<Tuning | undefined>) | undefined;
  private readonly loading: Promise<unknown>;
  private measuring: Promise<Tuning | undefined> | undefined;
  private isDue: boolean;

  /** A software renderer's times mean nothing, so it keeps the guess. */
  constructor(
    private readonly device: string,
    isSoftware: boolean,
    private readonly isInUse: () => boolean,
  ) {
    this.isDue = !isSoftware;
    this.loading = loadTuning(device).then((tuning) => {
      this.known ??= tuning;
    });
  }

  /** After each answer. */
  schedule(): void {
    if (!this.isDue || !this.measure) return;
    this.isDue = false;
    const start = (): void => {
      if (this.isInUse()) this.calibrate();
      else this.isDue = true;
    };
    setTimeout(start, CALIBRATION_DELAY_MS).unref?.();
  }

  /** Measures the device, unless that has been done. */
  calibrate(): Promise<Tuning | undefined> {
    this.measuring ??= this.loading.then(async () => {
      if (this.known) return this.known;
      this.known = await this.measure?.();
      if (this.known) await saveTuning(this.device, this.known);
      return this.known;
    });
    return this.measuring;
  }
}
