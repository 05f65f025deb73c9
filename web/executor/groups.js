// The bind groups that one dispatch has had, found by the identity of their buffers.

/** @typedef {import("./pool.js").Store} Store */
/** @typedef {{ids: number[], group: GPUBindGroup}} Bound */

export class Groups {
  /** @type {Bound | null} */
  #latest = null;
  /** Oldest first. @type {Map<string, Bound>} */
  #all = new Map();

  /** @param {number} capacity @param {(stores: Store[]) => GPUBindGroup} create */
  constructor(capacity, create) {
    this.capacity = capacity;
    this.create = create;
  }

  /**
   * @param {import("./plan.js").Reference[]} bindings
   * @param {(reference: import("./plan.js").Reference) => Store} find
   */
  get(bindings, find) {
    const latest = this.#latest;
    let matched = 0;
    while (matched < bindings.length && find(bindings[matched]).id === latest?.ids[matched])
      matched++;
    if (latest && matched === bindings.length) return latest.group;
    const stores = bindings.map(find);
    const ids = stores.map((store) => store.id);
    const key = ids.join();
    const bound = this.#all.get(key) ?? { ids, group: this.create(stores) };
    this.#all.delete(key);
    this.#all.set(key, (this.#latest = bound));
    if (this.#all.size > this.capacity) this.#all.delete(this.#all.keys().next().value ?? "");
    return bound.group;
  }
}
