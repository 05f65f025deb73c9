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

  /** @param {number[]} places Those of its bindings in `all`. @param {Store[]} all */
  get(places, all) {
    const latest = this.#latest;
    let matched = 0;
    while (matched < places.length && all[places[matched]].id === latest?.ids[matched]) matched++;
    if (latest && matched === places.length) return latest.group;
    const stores = places.map((place) => all[place]);
    const ids = stores.map((store) => store.id);
    const key = ids.join();
    const bound = this.#all.get(key) ?? { ids, group: this.create(stores) };
    this.#all.delete(key);
    this.#all.set(key, (this.#latest = bound));
    if (this.#all.size > this.capacity) this.#all.delete(this.#all.keys().next().value ?? "");
    return bound.group;
  }
}
