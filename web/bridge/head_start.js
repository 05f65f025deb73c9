// Compiles pipelines before the first run, for the run that compiler/guess.py expects.
//
// A guess that is sure is made at once. Any other is a bet, and gets only time that would be idle.

import { takeBreak } from "../common/breaks.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { Compilation } from "./compilation.js" */

/**
 * What the caller knows of the runs to come, as compiler/guess.py takes it.
 * @typedef {{sizes: Record<string, number>, decoding: "generate" | "kept" | "host"}} Expected
 */

/** The key of an option of `load` that gives it. It passes between bundles. */
export const EXPECTED = Symbol.for("onnxide.expected");

/** A session that has not run this long after its load is taken to be waiting for its user. */
const PATIENCE_MS = 250;
/** A download with this long to go has time for a trace. */
const SPARE_MS = 1000;
/** Up to this pace, the network's buffers hold what arrives during one. */
const SLOW_BYTES_PER_MS = 40_000;

export class HeadStart {
  #session;
  #compilation;
  #expected;
  #loaded = 0;
  /** The bytes to come, or null once the load has ended. @type {number | null} */
  #left = Infinity;
  #isOver = false;
  #asking = Promise.resolve();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {Session} session @param {Compilation} compilation @param {Expected} expected */
  constructor(session, compilation, expected) {
    this.#session = session;
    this.#compilation = compilation;
    this.#expected = expected;
  }

  /** The compiler has read the graph. */
  graphIsRead() {
    if (this.#timer !== undefined) return;
    this.#ask(false);
    this.#wait();
  }

  /** @param {number} loaded @param {number | null} total */
  progress(loaded, total) {
    [this.#loaded, this.#left] = [loaded, (total ?? Infinity) - loaded];
  }

  /** The compiler has all that it will get of the files. */
  loaded() {
    this.#left = null;
    this.#ask(false);
    this.#wait();
  }

  #wait() {
    const [began, before] = [performance.now(), this.#loaded];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      if (this.#isOver || !this.#isWanted) return;
      if (this.#left === null) return this.#ask(true);
      const pace = (this.#loaded - before) / (performance.now() - began);
      if (pace <= SLOW_BYTES_PER_MS && this.#left > pace * SPARE_MS) this.#ask(true);
      this.#wait();
    }, PATIENCE_MS);
    /** @type {any} */ (this.#timer).unref?.(); // Node need not stay for it.
  }

  get #isWanted() {
    const { closed, device, hasRun } = this.#session;
    return !closed && !device.loss && !hasRun;
  }

  /** Whatever fails here fails again in a run that needs it. @param {boolean} spare */
  #ask(spare) {
    const ask = async () => {
      if (this.#isOver || !this.#isWanted) return;
      const { reply } = await this.#compilation.ask("guess", { ...this.#expected, spare });
      if (!reply) return;
      this.#isOver = true;
      this.#compile(reply.shaders, reply.sure).catch(() => {});
    };
    this.#asking = this.#asking.then(ask).catch(() => void (this.#isOver = true));
  }

  /**
   * A pipeline cannot be called off, so a bet has few under way, and stops when a run comes.
   * @param {{code: string, access: string, label: string}[]} shaders @param {boolean} isSure
   */
  async #compile(shaders, isSure) {
    const session = this.#session;
    const { device } = session;
    const most = Math.ceil((navigator.hardwareConcurrency ?? 2) / 2);
    /** @type {Set<Promise<unknown>>} */
    const underWay = new Set();
    for (const shader of shaders) {
      if (isSure ? session.closed || device.loss : !this.#isWanted) return;
      const { ready } = device.pipelines.get(shader, shader.label);
      /** @type {Promise<unknown>} */
      const ended = ready.catch(() => {}).then(() => underWay.delete(ended));
      if (underWay.add(ended).size >= most && !isSure) await Promise.race(underWay);
      await takeBreak();
    }
  }
}
