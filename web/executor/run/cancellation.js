// As much of an AbortController as a run needs, at a fraction of its cost.

export class Cancellation {
  aborted = false;
  /** @type {Set<() => void>} */
  #listeners = new Set();

  get signal() {
    return /** @type {AbortSignal} */ (/** @type {unknown} */ (this));
  }

  abort() {
    this.aborted = true;
    for (const listener of this.#listeners) listener();
  }

  /** @param {"abort"} _type @param {() => void} listener */
  addEventListener(_type, listener) {
    this.#listeners.add(listener);
  }

  /** @param {"abort"} _type @param {() => void} listener */
  removeEventListener(_type, listener) {
    this.#listeners.delete(listener);
  }
}
