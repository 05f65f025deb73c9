// The work that a segment does once, on weights alone: folding and repacking.

import { throwIfCancelled } from "../../common/errors.js";
import { evaluate } from "../plan/expressions.js";
import { Store } from "../gpu/pool.js";
import { Replay } from "./replay.js";

/** The most steps that are encoded for the first time in one task. */
export const STEPS_AT_ONCE = 128;
/** Each freeing waits for an answer from the GPU's process, so small weights go together. */
const FREED_AT_ONCE = 4 << 20;

/**
 * Weights go as soon as their repacked forms exist, so memory never holds both forms of all.
 * What is done can therefore not be done again: after a failure, `run` goes on where it stopped.
 */
export class Setup {
  /** How many steps, and how many of the segment's releases, are known to have succeeded. */
  #steps = 0;
  #releases = 0;
  /** @type {Store[]} */
  #slots = [];
  /** The bytes of each constant that none of those steps has touched. @type {Map<number, number>} */
  #unmade;

  /** @param {import("./workspace.js").Workspace} workspace @param {import("../plan/format.js").Segment} segment */
  constructor(workspace, segment) {
    this.workspace = workspace;
    this.segment = segment;
    this.sizes = evaluate(segment.expressions, []);
    this.#unmade = new Map(
      segment.constants.flatMap(({ id, bytes, blob }) => (blob === undefined ? [[id, bytes]] : [])),
    );
  }

  /** @param {AbortSignal} [signal] */
  async run(signal) {
    const { device, shaders, constants, replaced } = this.workspace;
    const { setup, release = [] } = this.segment;
    const replay = new Replay(device, setup, shaders);
    try {
      await device.whileAlive(Promise.resolve(replay.compile(this.sizes)), signal);
      if (!this.#steps) this.close();
      if (!this.#slots.length)
        this.#slots = setup.slots.map((bytes) => new Store(device, this.sizes[bytes]));
      while (this.#releases < release.length) {
        const freed = this.#nextFreed(release);
        await this.#runTo(freed[freed.length - 1][0] + 1, replay);
        for (const [, weight, replacement] of freed) {
          constants.delete(weight);
          replaced.set(weight, replacement);
        }
        this.#releases += freed.length;
        throwIfCancelled(signal);
      }
      await this.#runTo(setup.steps.length, replay);
    } finally {
      replay.close();
    }
    for (const [id, bytes] of this.#unmade) constants.create(id, bytes);
    this.close();
  }

  /** @param {[step: number, weight: number, replacement: number][]} release */
  #nextFreed(release) {
    const { stores } = this.workspace.constants;
    let end = this.#releases;
    for (let bytes = 0; end < release.length; end++) {
      bytes += stores.get(release[end][1])?.used ?? 0;
      if (bytes > FREED_AT_ONCE && end > this.#releases) break;
    }
    return release.slice(this.#releases, end);
  }

  /** @param {number} end @param {Replay} replay */
  async #runTo(end, replay) {
    while (this.#steps < end)
      await this.#runStretch(Math.min(end, this.#steps + STEPS_AT_ONCE), replay);
  }

  /** @param {number} end @param {Replay} replay */
  async #runStretch(end, replay) {
    const { device, constants, replaced } = this.workspace;
    /** @type {Set<number>} */
    const made = new Set();
    /** @param {import("../plan/format.js").Reference} reference */
    const find = ([place, id]) => {
      if (place !== "constant") return this.#slots[id];
      const bytes = this.#unmade.get(id);
      if (bytes === undefined || made.has(id)) return constants.get(id);
      made.add(id);
      return constants.create(id, bytes);
    };
    device.checked("validation", () =>
      replay.encode(this.sizes, find, { from: this.#steps, to: end }),
    );
    device.stream.submit();
    const error = (await device.settled()) ?? device.loss;
    if (error) throw error;
    this.#steps = end;
    for (const id of made) {
      this.#unmade.delete(id);
      replaced.delete(id); // A freed weight that this segment has brought back.
    }
  }

  close() {
    for (const slot of this.#slots.splice(0)) slot.release();
  }
}
