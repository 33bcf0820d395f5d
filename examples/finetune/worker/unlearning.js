// Makes a model forget labels that have been erased. No gradient comes from a pixel with no label, so training on would
// keep what a wrong stroke taught. Instead a checkpoint is taken whenever the labels have changed, and training goes
// back to the last one that had not seen the erased pixels.

/** Beyond this the two oldest rounds become one, so an old stroke may cost more steps than it must. */
const MOST_ROUNDS = 8;

/** @typedef {Map<string, Uint32Array[]>} Labelled The labelled pixels of each plane. */
/** @typedef {{ checkpoint: Uint8Array, steps: number, labelled: Labelled }} Round From its checkpoint on, it saw these. */

/** @type {(labelled: Labelled, planes: import('./images.js').Plane[]) => boolean} */
const hasErased = (labelled, planes) =>
  [...labelled].some(([key, lists]) => {
    const labels = planes.find((plane) => plane.key === key)?.labels;
    return lists.some((pixels) => pixels.some((pixel) => !labels?.[pixel]));
  });

export class Rounds {
  steps = 0;
  /** @type {Round[]} */
  #rounds = [];
  /** @type {import('./images.js').Plane[]} */
  #planes = [];
  #trainer;

  /** @param {import('dunlin').Trainer} trainer */
  constructor(trainer) {
    this.#trainer = trainer;
  }

  /**
   * Call it before each step. Gives whether training went back.
   * @param {import('./images.js').Plane[]} planes
   * @param {boolean} unlearns
   */
  async follow(planes, unlearns) {
    const isSame = planes.length === this.#planes.length && planes.every((plane) => this.#planes.includes(plane));
    if (isSame) return false;
    const spoilt = unlearns ? this.#rounds.findIndex(({ labelled }) => hasErased(labelled, planes)) : -1;
    if (spoilt >= 0) await this.#goBack(spoilt);
    this.#planes = planes;
    await this.#begin(new Map(planes.map(({ key, pixelsByLabel }) => [key, pixelsByLabel.flat()])));
    return spoilt >= 0;
  }

  /** @param {number} round */
  async #goBack(round) {
    const [{ checkpoint, steps }] = this.#rounds.splice(round);
    await this.#trainer.restore(checkpoint);
    this.steps = steps;
  }

  /** @param {Labelled} labelled */
  async #begin(labelled) {
    this.#rounds.push({ checkpoint: await this.#trainer.save(), steps: this.steps, labelled });
    if (this.#rounds.length > MOST_ROUNDS) this.#rounds[0].labelled = this.#rounds.splice(1, 1)[0].labelled;
  }

  /** @returns {Promise<Round>} the present weights, and all that they have seen */
  async save() {
    return {
      checkpoint: await this.#trainer.save(),
      steps: this.steps,
      labelled: this.#rounds.at(-1)?.labelled ?? new Map(),
    };
  }

  /** For a new trainer. All the saved training counts as one round. @param {Round} saved */
  async restore({ checkpoint, steps, labelled }) {
    await this.#begin(labelled);
    await this.#trainer.restore(checkpoint);
    this.steps = steps;
  }
}
