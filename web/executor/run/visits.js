// What a session's runs brought to each of their segments, so that a saved plan can cover the same.
// It outlives the plans themselves, which are dropped after errors and device losses.

import { OnnxideError } from "../../common/errors.js";
import { byteLength, gapsOf, tensorsIn } from "../../common/values.js";

/** @import { Segment } from "../plan/format.js" */

/**
 * One segment of the run under way. Its `origin` is as the compiler gets it.
 * @typedef {{before: Step | null, origin: any, arrivals: any[], segment: Segment, visit?: number}} Step
 */

/** A portable plan splits larger buffers, so it may need segments where the session did not. */
const PORTABLE_BYTES = 128 << 20;
const [MOST_LARGE_VISITS, MOST_VISITS] = [1 << 10, 1 << 15];

export class Visits {
  /** Each one's place, by its JSON. plan/dry_run.py reads them. @type {Map<string, number>} */
  #known = new Map();
  #overflowed = false;

  /** Note a step, and those that led to it. @param {Step} step @param {boolean} isNew Whether no run has been through its segment. */
  note(step, isNew) {
    if (this.#known.size >= (isNew ? MOST_VISITS : MOST_LARGE_VISITS)) {
      this.#overflowed ||= isNew;
      return;
    }
    const unnoted = [];
    for (let each = /** @type {Step | null} */ (step); each; each = each.before) {
      if (each.visit !== undefined) break;
      // A plan has no CPU, so its course from there on is another.
      if (each.before?.segment.requests?.some(({ cpu }) => cpu)) return;
      unnoted.push(each);
    }
    for (const each of unnoted.reverse()) {
      const { before, origin, arrivals, segment } = each;
      const slots = segment.slots.values();
      const visit = { ...origin, parent: before?.visit, arrivals: describe(arrivals, slots) };
      const json = JSON.stringify(visit);
      each.visit = this.#known.get(json) ?? this.#known.size;
      this.#known.set(json, each.visit);
    }
  }

  /** In order. A `parent` is a place in this list. @returns {object[]} */
  all() {
    if (this.#overflowed)
      throw new OnnxideError(
        "limit",
        `the session has traced over ${MOST_VISITS} segments, which is more than a plan holds`,
      );
    return Array.from(this.#known.keys(), (json) => JSON.parse(json));
  }
}

/** Whether a step has a buffer that a portable plan would split. @param {Step} step @param {Float64Array} sizes */
export function isLarge({ segment, arrivals }, sizes) {
  return (
    segment.main.slots.some((bytes) => sizes[bytes] > PORTABLE_BYTES) ||
    segment.values.some(({ bytes }) => sizes[bytes] > PORTABLE_BYTES) ||
    tensorsIn(arrivals).some((tensor) => byteLength(tensor) > PORTABLE_BYTES)
  );
}

/** Shapes, and the contents of what was read. @param {any} value @param {Iterator<number>} slots @returns {any} */
function describe(value, slots) {
  if (Array.isArray(value)) return value.map((item) => describe(item, slots));
  if (!value) return null;
  const { type, dims, order, bytes } = value;
  const data = slots.next().value < 0 ? [...bytes] : undefined;
  return { type, dims, order, data, gaps: gapsOf(value) || undefined };
}
