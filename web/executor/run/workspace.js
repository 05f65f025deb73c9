// What a session keeps on one device between runs: plans, constants and temporary buffers.

import { takeBreak } from "../../common/breaks.js";
import { Constants } from "./constants.js";
import { evaluate } from "../plan/expressions.js";
import { Store, sizeClass } from "../gpu/pool.js";
import { Replay } from "./replay.js";
import { Setup } from "./setup.js";

/** @typedef {import("../plan/format.js").Segment} Segment */

/**
 * @typedef {object} Installed
 * @property {Replay} replay
 * @property {number[]} reads The symbols that its expressions use.
 * @property {number[]} symbols Their values when `sizes` was evaluated.
 * @property {Float64Array | null} sizes
 * @property {Map<number, Store>} lastStores What each value had in the last run.
 * @property {Replay} [warm] The replay that was encoded last, and so has its bind groups.
 * @property {Float64Array | true} [noted] Set once a run has been through it: to its sizes, if small.
 */

export class Workspace {
  /** Candidate first segments, by `programKey`. @type {Map<string, Segment[]>} */
  programs = new Map();
  /** @type {Map<Segment, Installed>} */
  installed = new Map();
  /** @type {Map<number, {code: string, access: string}>} */
  shaders = new Map();
  /** @type {Map<number, unknown>} */
  faults = new Map();
  /** What segments have yet to compute before their first run, in order. @type {Setup[]} */
  unprepared = [];
  /** Settles when `prepare` has stopped, which can be after its run has failed. @type {Promise<unknown> | null} */
  preparing = null;
  /** Freed weights, to the constants that replace them. @type {Map<number, number>} */
  replaced = new Map();
  /** Whether to fill buffers with NaNs, so that a test sees any read of what was never written. */
  poison = false;
  /** @type {Store[]} */
  #slots = [];
  /** @type {Store | null} */
  #status = null;

  /** @param {import("../gpu/device.js").Device} device */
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
   * @param {number[]} [symbols] Those of a run that waits for it, whose variants then start too.
   */
  async install(segment, blobs = [], symbols) {
    for (const [id, shader] of Object.entries(segment.shaders)) this.shaders.set(+id, shader);
    for (const [code, message] of Object.entries(segment.faults)) this.faults.set(+code, message);
    const sizes = symbols && evaluate(segment.expressions, symbols);
    // Repacking can go on while the rest compile.
    for (const { steps } of [segment.setup, segment.main]) await this.#compile(steps, sizes);
    for (const { id, bytes, blob } of segment.constants) {
      await takeBreak();
      if (blob !== undefined)
        this.device.stream.write(this.constants.create(id, bytes), 0, blobs[blob]);
    }
    const reads = segment.expressions.filter(([op]) => op === "symbol").map((row) => row[1]);
    const replay = new Replay(this.device, segment.main, this.shaders);
    this.installed.set(segment, { replay, reads, symbols: [], sizes: null, lastStores: new Map() });
    if (segment.constants.some(({ blob }) => blob === undefined))
      this.unprepared.push(new Setup(this, segment));
    await takeBreak();
  }

  /**
   * The longest start first, so that the last ends soonest. One that does not compile is reported
   * by the run that needs it.
   * @param {import("../plan/format.js").Steps["steps"]} steps @param {Float64Array} [sizes]
   */
  async #compile(steps, sizes) {
    /** @type {Map<{code: string, access: string}, string>} */
    const labels = new Map();
    for (const step of steps) {
      if (!("shader" in step) || (step.lazy && !sizes?.[step.when ?? step.groups])) continue;
      const shader = this.shaders.get(step.shader);
      if (shader && !labels.has(shader)) labels.set(shader, step.label);
    }
    for (const [shader, label] of [...labels].sort(([a], [b]) => b.code.length - a.code.length)) {
      this.device.pipelines.get(shader, label);
      await takeBreak();
    }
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
  prepare(signal) {
    const preparing = this.#prepareAll(signal).finally(() => (this.preparing = null));
    this.preparing = preparing.catch(() => {});
    return preparing;
  }

  /** @param {AbortSignal} [signal] */
  async #prepareAll(signal) {
    while (this.unprepared.length) {
      await this.unprepared[0].run(signal);
      this.unprepared.shift();
    }
  }

  /** A temporary slot of at least `bytes`. It grows in steps, and never shrinks. @param {number} index @param {number} bytes */
  slot(index, bytes) {
    const old = this.#slots[index];
    if (old && old.capacity >= bytes && !old.broken) return old;
    old?.release();
    return (this.#slots[index] = new Store(this.device, old ? sizeClass(bytes) : bytes));
  }

  /** @param {Store} store One that is about to be written. */
  poisoned(store) {
    if (this.poison) this.device.stream.write(store, 0, new Uint8Array(store.capacity).fill(0xff));
    return store;
  }

  /** @param {Uint8Array} bytes @param {Store} [preferred] */
  upload(bytes, preferred) {
    const store = this.poisoned(this.device.pool.acquire(bytes.length, bytes.length, preferred));
    this.device.stream.write(store, 0, bytes, true);
    return store;
  }

  /** Drop the bind groups, uniforms and temporaries, which an error may have left invalid. */
  renew() {
    for (const [segment, state] of this.installed) {
      state.replay.close();
      state.replay = new Replay(this.device, segment.main, this.shaders);
    }
    for (const slot of this.#slots.splice(0)) slot?.release();
  }

  /** Drop the plans and all that they made. The model's own weights stay. */
  forget() {
    for (const { replay } of this.installed.values()) replay.close();
    const needed = new Set(this.replaced.values());
    for (const id of this.constants.stores.keys())
      if (id < 0 && !needed.has(id)) this.constants.delete(id);
    for (const slot of this.#slots.splice(0)) slot?.release();
    for (const table of [this.programs, this.installed, this.shaders, this.faults]) table.clear();
    for (const setup of this.unprepared.splice(0)) setup.close();
  }

  close() {
    this.forget();
    this.constants.close();
    this.#status?.release();
    this.#status = null;
  }
}
