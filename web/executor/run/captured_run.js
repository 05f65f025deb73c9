// A run with all its decisions made, for the next one whose feeds have the same types and shapes.
//
// A small model takes the GPU less time than the host needs to check feeds, choose a segment and
// work out sizes. A routine only takes buffers, encodes and reads back.

import { Frame, throwIfFaulted } from "./frame.js";
import { byteLength, elementType, toRowMajor } from "../../common/values.js";

/** @typedef {import("../plan/format.js").Segment} Segment */
/** @typedef {import("../../common/values.js").Tensor} Tensor */
/** @typedef {import("../../common/values.js").Value} Value */
/** @typedef {import("./workspace.js").Workspace} Workspace */
/** A feed or a result, and the value of the segment that holds it. @typedef {Tensor & {id: number, length: number}} Port */

/** A run with more is a decoder's step, whose shapes never repeat. */
const MOST_FEEDS = 16;

/**
 * Equal for runs that one routine serves, and empty if none can.
 * @param {Map<string, Value>} feeds @param {unknown} outputs @param {unknown} keep
 */
export function formOf(feeds, outputs, keep) {
  if (feeds.size > MOST_FEEDS) return "";
  const parts = [outputs, keep];
  for (const [name, feed] of feeds) {
    if (!feed || Array.isArray(feed)) return "";
    parts.push(name, feed.type, feed.dims, feed.order);
  }
  return JSON.stringify(parts);
}

export class Routine {
  /** @type {Port[]} */
  feeds = [];
  /** @type {(Port & {kept: boolean})[]} */
  #results = [];
  /** The results that go to the host. @type {Port[]} */
  fetched = [];
  #frame;
  #state;
  #decided;

  /**
   * The routine for a run that has just been encoded, unless more than shapes decided its course.
   * @param {Workspace} workspace @param {Segment} segment The first that ran.
   * @param {{feeds: string[], outputs: string[], keep: string[]}} origin
   * @param {Map<string, Value>} feeds In the order in which later runs will bring them.
   * @param {Value[]} results
   */
  static of(workspace, segment, origin, feeds, results) {
    const state = workspace.installed.get(segment);
    if (!state || segment.requests || segment.values.some(({ grows }) => grows)) return null;
    const seeded = state.reads.includes(0);
    if (seeded || segment.symbols.some(([, , source]) => source !== "dim")) return null;
    const routine = new Routine(workspace, segment, state, origin.outputs);
    for (const [name, feed] of feeds) {
      if (!isPlain(feed)) return null;
      routine.feeds.push(port(feed, feed.order, segment.slots[origin.feeds.indexOf(name)]));
    }
    const leavings = /** @type {import("../plan/format.js").Leaving[]} */ (segment.results);
    for (const [i, result] of results.entries()) {
      if (!isPlain(result) || !byteLength(result)) return null;
      const { buffer, order } = leavings[i];
      if (buffer?.[0] !== "value" || !segment.values.some(({ id }) => id === buffer[1]))
        return null;
      const kept = origin.keep.includes(origin.outputs[i]);
      const leaving = { ...port(result, order, buffer[1]), kept };
      routine.#results.push(leaving);
      if (!kept) routine.fetched.push(leaving);
    }
    return routine;
  }

  /** @param {Workspace} workspace @param {Segment} segment @param {import("./workspace.js").Installed} state @param {string[]} names Of its results. */
  constructor(workspace, segment, state, names) {
    this.workspace = workspace;
    this.segment = segment;
    this.path = [segment];
    this.names = names;
    this.#state = state;
    this.#frame = new Frame(workspace, new Map());
    const sizes = /** @type {Float64Array} */ (state.sizes);
    this.#decided = { replay: state.replay, symbols: state.symbols, sizes };
  }

  /** Whether its decisions still hold, and these inputs are laid out as it expects. @param {Workspace} workspace @param {(Uint8Array | Tensor)[]} inputs */
  accepts(workspace, inputs) {
    const state = workspace.installed.get(this.segment);
    if (state?.replay !== this.#decided.replay || workspace.unprepared.length) return false;
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      const { order } = this.feeds[i];
      if (input instanceof Uint8Array) {
        if (order) return false;
      } else if (input.store?.device !== workspace.device) return false;
      else if (input.order !== order && `${input.order}` !== `${order}`) return false;
    }
    return true;
  }

  /**
   * Encode a run. Gives its results, for the caller to release, and the download of those not kept.
   * @param {(Uint8Array | Tensor)[]} inputs Bytes, which are read at once, or kept tensors.
   * @param {boolean} steady Whether the session's last run was this one too.
   */
  encode(inputs, steady) {
    const { workspace, segment } = this;
    const { replay, symbols, sizes } = this.#decided;
    const frame = this.#frame;
    this.#state.symbols = symbols;
    this.#state.sizes = sizes;
    try {
      for (let i = 0; i < inputs.length; i++) {
        const input = inputs[i];
        const { id } = this.feeds[i];
        if (id < 0) continue;
        if (input instanceof Uint8Array) frame.upload(id, input);
        else frame.receive(id, input);
      }
      frame.execute(segment, replay, sizes, { steady });
      const ranges = this.fetched.map(({ id, length }) => ({
        store: frame.value(id),
        bytes: length,
      }));
      if (frame.suspects.size) ranges.push({ store: workspace.status, bytes: 4 });
      const download = workspace.device.stream.download(ranges);
      /** @type {Tensor[]} */
      const results = this.#results.map(({ type, dims, order, id, kept }) =>
        kept ? { type, dims, order, store: frame.value(id).retain() } : { type, dims: [...dims] },
      );
      return { results, download };
    } finally {
      frame.clear();
      if (frame.suspects.size) frame.suspects.clear();
    }
  }

  /** The bytes of the results that go to the host. @param {Uint8Array[]} views Of the download. */
  read(views) {
    const { fetched } = this;
    throwIfFaulted(views[fetched.length], [[this.segment, this.#decided.sizes]]);
    return fetched.map((tensor, i) => toRowMajor(tensor, views[i]));
  }
}

/** @param {Value} value @returns {value is Tensor} */
function isPlain(value) {
  return !!value && !Array.isArray(value) && !value.literal && elementType(value.type).bits >= 8;
}

/** @param {Tensor} tensor @param {number[] | undefined} order @param {number} id @returns {Port} */
function port({ type, dims }, order, id) {
  return { type, dims: [...dims], order, id, length: byteLength({ type, dims }) };
}
