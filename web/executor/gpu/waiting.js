// Keeps a browser looking for finished work.
//
// Left alone, Chromium looks every millisecond or two and Firefox ten times a second. Both look at
// once when they are given something to do, so while a result is awaited they get empty requests.

import { nextTask } from "../../common/breaks.js";

/** Milliseconds for which requests follow each other without a pause. */
const EAGER = 4;
/** At other times a pause is this part of the wait so far, which bounds what it can add. */
const PAUSE = 1 / 16;

/**
 * How long to leave the browser alone. It is kept busy only at the start of a wait, and around the
 * time that the last one took, so a long run costs no more of a core than a short one.
 * @param {number} waited @param {number} expected
 */
export function pauseAfter(waited, expected) {
  const untilDue = expected - 0.75 * EAGER - waited;
  if (waited < EAGER || (untilDue <= 0 && untilDue > -EAGER)) return 0;
  return Math.max(Math.min(waited * PAUSE, untilDue > 0 ? untilDue : Infinity), 1);
}

export class Waiter {
  #pending = 0;
  #isNudging = false;
  /** When the GPU began on what is awaited next, and how long the last wait took. */
  #since = 0;
  #expected = 0;
  /** Ends a pause, which was chosen for a wait that is over. */
  #wake = () => {};

  /** @param {import("./device.js").Device} device */
  constructor(device) {
    this.device = device;
  }

  /** `promise`, which the GPU's progress settles, but sooner. @template T @param {Promise<T>} promise */
  hasten(promise) {
    // Outside a browser, the binding to WebGPU polls by itself.
    if (!globalThis.location) return promise;
    if (!this.#pending++) this.#since = performance.now();
    promise.then(this.#arrive, this.#arrive);
    if (!this.#isNudging) this.#nudge();
    return promise;
  }

  #arrive = () => {
    const now = performance.now();
    this.#expected = now - this.#since;
    this.#since = now;
    this.#pending--;
    this.#wake();
  };

  async #nudge() {
    const { device } = this;
    const { gpu } = device;
    this.#isNudging = true;
    while (this.#pending && !device.loss) {
      // Firefox looks only when it gets a submit, and in Chromium each one delays the result.
      if (navigator.userAgent.includes("Firefox")) gpu.queue.submit([]);
      // The answer comes from the GPU's process, once that has looked.
      gpu.pushErrorScope("internal");
      let isAnswered = false;
      const note = () => (isAnswered = true);
      const answer = gpu.popErrorScope().then(note, note);
      while (!isAnswered && this.#staysAwake) await nextTask();
      await answer;
      if (this.#pending && this.#pause) await this.#sleep(this.#pause);
    }
    this.#isNudging = false;
  }

  get #pause() {
    const pause = pauseAfter(performance.now() - this.#since, this.#expected);
    return globalThis.document?.hidden ? Math.max(pause, 1) : pause;
  }

  /**
   * A core that has slept is slow to wake, and then slow for a while: a quarter of a small run.
   * That matters only if the GPU has nothing queued behind this result, and does not need the core.
   */
  get #staysAwake() {
    return this.#pending === 1 && !this.#pause && !this.device.info.isFallbackAdapter;
  }

  /** @param {number} milliseconds */
  #sleep(milliseconds) {
    return new Promise((resolve) => {
      this.#wake = () => resolve(clearTimeout(timer));
      const timer = setTimeout(resolve, milliseconds);
    });
  }
}
