// Which of a list's steps have work at given sizes. Most are variants that have none.

export class Choice {
  #steps;
  /** The expressions that decide it, and whether each was positive at the latest sizes. */
  #deciding;
  #positive = /** @type {boolean[]} */ ([]);
  /** @type {number[] | null} */
  #positions = null;

  /** @param {import("./format.js").Steps["steps"]} steps */
  constructor(steps) {
    const deciding = new Set();
    for (const step of steps) {
      if ("groups" in step) deciding.add(step.groups);
      if ("when" in step) deciding.add(step.when);
    }
    this.#steps = steps;
    this.#deciding = /** @type {number[]} */ ([...deciding]);
  }

  /** Their positions. The same array comes back while the same variants are chosen. @param {Float64Array} sizes */
  at(sizes) {
    const deciding = this.#deciding;
    const positive = this.#positive;
    for (let i = 0; i < deciding.length; i++) {
      if (positive[i] === sizes[deciding[i]] > 0) continue;
      positive[i] = sizes[deciding[i]] > 0;
      this.#positions = null;
    }
    return (this.#positions ??= this.#steps.flatMap((step, position) =>
      !("groups" in step) || sizes[step.groups] > 0 ? position : [],
    ));
  }
}
