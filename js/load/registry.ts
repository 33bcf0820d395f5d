// The models that are open. Sessions of the same content get the same one, and it goes with the last of them.
import type { Host, Model } from '../host/host.js';
import type { Fingerprint, LoadAttempt } from './attempt.js';

const registry = new Set<SharedModel>();

export class SharedModel {
  private users = 1;

  constructor(
    readonly host: Host,
    readonly model: Model,
    readonly fingerprints: readonly Fingerprint[],
  ) {
    registry.add(this);
  }

  suits(host: Host, { gpu }: LoadAttempt): boolean {
    return host === this.host && !this.model.isLost && (this.model.onlyOn ?? gpu) === gpu;
  }

  retain(): this {
    this.users++;
    return this;
  }

  async release(): Promise<void> {
    if (--this.users) return;
    registry.delete(this);
    await this.model.release();
  }
}

async function find(host: Host, attempt: LoadAttempt): Promise<SharedModel | undefined> {
  for (const shared of registry) {
    if (!shared.suits(host, attempt)) continue;
    // Its last session may go while the files are being compared.
    shared.retain();
    try {
      if (await attempt.matches(shared.fingerprints)) return shared.retain();
    } finally {
      await shared.release();
    }
  }
  return undefined;
}

/** The caller releases the result. */
export async function findOrLoad(host: Host, attempt: LoadAttempt): Promise<SharedModel> {
  try {
    const known = await find(host, attempt);
    if (known) {
      attempt.skip(known.fingerprints);
      return known;
    }
    const [model, fingerprints] = await attempt.load(host);
    // A download shows only now what it holds.
    const loaded = new SharedModel(host, model, fingerprints);
    const first =
      [...registry].find((other) => other.suits(host, attempt) && sameContent(other.fingerprints, fingerprints)) ??
      loaded;
    first.fingerprints.forEach(({ identities }, index) => {
      for (const identity of fingerprints[index]?.identities ?? []) identities.add(identity);
    });
    first.retain();
    await loaded.release();
    return first;
  } catch (cause) {
    throw attempt.blame(cause);
  } finally {
    attempt.close();
  }
}

/** The first file says which others there are, so lists that agree so far have the same length. */
function sameContent(a: readonly Fingerprint[], b: readonly Fingerprint[]): boolean {
  return a.every(({ size, digest }, index) => size === b[index]?.size && digest === b[index].digest);
}
