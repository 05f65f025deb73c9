// The bind groups that one dispatch has had, found by the identity of their buffers.

/** @typedef {import("./pool.js").Store} Store */
/** @typedef {{ids: number[], group: GPUBindGroup}} Bound */

export class Groups {
  /** @type {Bound | null} */
  #latest = null;
  /** By a hash of the ids, oldest first. @type {Map<number, Bound>} */
  #all = new Map();

  /** @param {number} capacity @param {(stores: Store[]) => GPUBindGroup} create */
  constructor(capacity, create) {
    this.capacity = capacity;
    this.create = create;
  }

  /** @param {number[]} places Those of its bindings in `all`. @param {Store[]} all */
  get(places, all) {
    if (this.#latest && binds(this.#latest, places, all)) return this.#latest.group;
    let hash = 0;
    for (const place of places) hash = (Math.imul(hash, 0x9e3779b1) + all[place].id) & 0x3fffffff;
    let bound = this.#all.get(hash);
    if (!bound || !binds(bound, places, all)) {
      const stores = places.map((place) => all[place]);
      bound = { ids: stores.map((store) => store.id), group: this.create(stores) };
      this.#all.set(hash, bound);
      if (this.#all.size > this.capacity) this.#all.delete(this.#all.keys().next().value ?? 0);
    }
    return (this.#latest = bound).group;
  }
}

/** @param {Bound} bound @param {number[]} places @param {Store[]} all */
function binds({ ids }, places, all) {
  for (let i = 0; i < places.length; i++) if (all[places[i]].id !== ids[i]) return false;
  return true;
}
