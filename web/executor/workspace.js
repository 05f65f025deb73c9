// What a session keeps on one device between runs: plans, constants and temporary buffers.

import { Constants } from "./constants.js";
import { evaluate } from "./expressions.js";
import { Store, sizeClass } from "./pool.js";
import { Replay } from "./replay.js";

/** @typedef {import("./plan.js").Segment} Segment */

/**
 * @typedef {object} Installed
 * @property {Replay} replay
 * @property {number[]} reads The symbols that its expressions use.
 * @property {number[]} symbols Their values when `sizes` was evaluated.
 * @property {Float64Array | null} sizes
 * @property {Map<number, Store>} lastStores What each value had in the last run.
 */

export class Workspace {
  /** Candidate first segments, by `programKey`. @type {Map<string, Segment[]>} */
  programs = new Map();
  /** @type {Map<Segment, Installed>} */
  installed = new Map();
  /** @type {Map<number, {code: string, access: string}>} */
  shaders = new Map();
  /** @type {Map<number, string>} */
  faults = new Map();
  /** Segments whose `setup` has yet to run, in order. @type {Segment[]} */
  unprepared = [];
  /** Freed weights, to the constants that replace them. @type {Map<number, number>} */
  replaced = new Map();
  /** @type {Store[]} */
  #slots = [];
  /** @type {Store | null} */
  #status = null;

  /** @param {import("./device.js").Device} device */
  constructor(device) {
    this.device = device;
    this.constants = new Constants(device);
  }

  /** The word in which shaders report a fault. */
  get status() {
    if (this.#status?.broken) this.#status.release();
    if (!this.#status || this.#status.broken) this.#status = new Store(this.device, 4);
    return this.#status;
  }

  /**
   * Take in a segment and start compiling it. The caller adds it to its list of candidates.
   * @param {Segment} segment @param {Uint8Array[]} [blobs] The bytes of its small constants.
   */
  install(segment, blobs = []) {
    for (const [id, shader] of Object.entries(segment.shaders)) this.shaders.set(+id, shader);
    for (const [code, message] of Object.entries(segment.faults)) this.faults.set(+code, message);
    for (const { id, bytes, blob } of segment.constants)
      if (blob !== undefined) this.device.stream.write(this.constants.create(id, bytes), 0, blobs[blob]);
    const reads = segment.expressions.filter(([op]) => op === "symbol").map((row) => row[1]);
    const replay = new Replay(this.device, segment.main, this.shaders);
    this.installed.set(segment, { replay, reads, symbols: [], sizes: null, lastStores: new Map() });
    if (segment.constants.some(({ blob }) => blob === undefined)) this.unprepared.push(segment);
    replay.compile(null);
  }

  /** The segment's expressions. The same array comes back while their symbols stay the same. @param {Segment} segment @param {number[]} symbols */
  sizes(segment, symbols) {
    const state = /** @type {Installed} */ (this.installed.get(segment));
    if (!state.sizes || state.reads.some((symbol, i) => symbols[symbol] !== state.symbols[i])) {
      state.symbols = state.reads.map((symbol) => symbols[symbol]);
      state.sizes = evaluate(segment.expressions, symbols);
    }
    return state.sizes;
  }

  /** Compute the constants that new segments derive from weights. @param {AbortSignal} [signal] */
  async prepare(signal) {
    while (this.unprepared.length) {
      const [segment] = this.unprepared;
      const sizes = evaluate(segment.expressions, []);
      const replay = new Replay(this.device, segment.setup, this.shaders);
      await this.device.whileAlive(Promise.resolve(replay.compile(sizes)), signal);
      const slots = segment.setup.slots.map((bytes) => new Store(this.device, sizes[bytes]));
      try {
        await this.#setUp(segment, replay, sizes, slots);
      } finally {
        replay.close();
        for (const slot of slots) slot.release();
      }
      this.unprepared.shift();
    }
  }

  /**
   * Each weight goes as soon as its repacked form exists, so memory never holds both forms of all.
   * @param {Segment} segment @param {Replay} replay @param {Float64Array} sizes @param {Store[]} slots
   */
  async #setUp({ constants, setup, release = [] }, replay, sizes, slots) {
    const unmade = new Map(constants.flatMap(({ id, bytes, blob }) => (blob === undefined ? [[id, bytes]] : [])));
    /** @param {import("./plan.js").Reference} reference */
    const find = ([place, id]) => {
      if (place !== "constant") return slots[id];
      const bytes = unmade.get(id);
      if (bytes === undefined) return this.constants.get(id);
      unmade.delete(id);
      this.replaced.delete(id);
      return this.constants.create(id, bytes);
    };
    let done = 0;
    /** @param {number} end */
    const runTo = async (end) => {
      if (end <= done) return;
      this.device.checked("validation", () => replay.encode(sizes, find, undefined, setup.steps.slice(done, end)));
      this.device.stream.submit();
      done = end;
      const error = await this.device.settled();
      if (error) throw error;
    };
    for (const [step, weight, replacement] of release) {
      await runTo(step + 1);
      this.constants.delete(weight);
      this.replaced.set(weight, replacement);
    }
    await runTo(setup.steps.length);
    for (const id of unmade.keys()) find(["constant", id]);
  }

  /** A temporary slot of at least `bytes`. It grows in steps, and never shrinks. @param {number} index @param {number} bytes */
  slot(index, bytes) {
    const old = this.#slots[index];
    if (old && old.capacity >= bytes && !old.broken) return old;
    old?.release();
    return (this.#slots[index] = new Store(this.device, old ? sizeClass(bytes) : bytes));
  }

  /** Drop the plans and all that they made. The model's own weights stay. */
  forget() {
    for (const { replay } of this.installed.values()) replay.close();
    const needed = new Set(this.replaced.values());
    for (const id of this.constants.stores.keys()) if (id < 0 && !needed.has(id)) this.constants.delete(id);
    for (const slot of this.#slots.splice(0)) slot?.release();
    for (const table of [this.programs, this.installed, this.shaders, this.faults]) table.clear();
    this.unprepared = [];
  }

  close() {
    this.forget();
    for (const id of this.constants.stores.keys()) this.constants.delete(id);
    this.#status?.release();
    this.#status = null;
  }
}
