// The models that are open. Sessions of the same content get the same one, and it goes with the last of them.
import type { Home, Model } from '../wasm/home.js';
import type { Fingerprint, Reading } from './reading.js';

const shelf = new Set<SharedModel>();

export class SharedModel {
  private users = 1;

  constructor(
    readonly home: Home,
    readonly model: Model,
    readonly prints: readonly Fingerprint[],
  ) {
    shelf.add(this);
  }

  suits(home: Home, { gpu }: Reading): boolean {
    return home === this.home && !this.model.isLost && (this.model.onlyOn ?? gpu) === gpu;
  }

  retain(): this {
    this.users++;
    return this;
  }

  async release(): Promise<void> {
    if (--this.users) return;
    shelf.delete(this);
    await this.model.release();
  }
}

async function find(home: Home, reading: Reading): Promise<SharedModel | undefined> {
  for (const shared of shelf) {
    if (!shared.suits(home, reading)) continue;
    // Its last session may go while the files are being compared.
    shared.retain();
    try {
      if (await reading.matches(shared.prints)) return shared.retain();
    } finally {
      await shared.release();
    }
  }
  return undefined;
}

/** The caller releases the result. */
export async function findOrLoad(home: Home, reading: Reading): Promise<SharedModel> {
  try {
    const known = await find(home, reading);
    if (known) {
      reading.skip(known.prints);
      return known;
    }
    const [model, prints] = await reading.load(home);
    // A download shows only now what it holds.
    const loaded = new SharedModel(home, model, prints);
    const first = [...shelf].find((other) => other.suits(home, reading) && sameContent(other.prints, prints)) ?? loaded;
    first.prints.forEach(({ identities }, index) => {
      for (const identity of prints[index]?.identities ?? []) identities.add(identity);
    });
    first.retain();
    await loaded.release();
    return first;
  } catch (cause) {
    throw reading.blame(cause);
  } finally {
    reading.close();
  }
}

/** The first file says which others there are, so lists that agree so far have the same length. */
function sameContent(a: readonly Fingerprint[], b: readonly Fingerprint[]): boolean {
  return a.every(({ size, digest }, index) => size === b[index]?.size && digest === b[index].digest);
}
