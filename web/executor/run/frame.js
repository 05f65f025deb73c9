// The buffers of one pass through a program, and the encoding of a segment on them.

import { faultError } from "../../common/errors.js";
import { fromItems, wordOf } from "../../common/values.js";

/** @import { Leaving, NewValue, Reference, Segment } from "../plan/format.js" */
/** @import { Profiler } from "../gpu/profiler.js" */
/** @import { Replay } from "./replay.js" */
/** @import { Store } from "../gpu/pool.js" */
/** @import { Tensor } from "../../common/values.js" */
/** @import { Workspace } from "./workspace.js" */

/** The segments of a run that may have reported a fault, with their sizes. @typedef {Map<Segment, Float64Array>} Suspects */

export class Frame {
  /** @type {Map<number, Store>} */
  #stores = new Map();
  /** Values that arrived on the host, uploaded if a shader reads them. @type {Map<number, Tensor>} */
  #hosted = new Map();
  /** @type {Store[]} */
  #slots = [];
  /** What each value had the last time. Taking it again saves bind groups. @type {Map<number, Store>} */
  lastStores = new Map();

  /** @param {Workspace} workspace @param {Suspects} suspects */
  constructor(workspace, suspects) {
    this.workspace = workspace;
    this.suspects = suspects;
  }

  /** Hold an arriving value. @param {number} id @param {Tensor} tensor */
  receive(id, tensor) {
    if (tensor.store) this.#stores.set(id, tensor.store.retain());
    else this.#hosted.set(id, tensor);
  }

  /** Hold arriving bytes on the GPU. @param {number} id @param {Uint8Array} bytes */
  upload(id, bytes) {
    const store = this.workspace.upload(bytes, this.lastStores.get(id));
    this.#stores.set(id, store);
    this.lastStores.set(id, store);
    return store;
  }

  /**
   * Encode a segment, or a stretch of its steps. The caller opens the error scope.
   * @param {Segment} segment @param {Replay} replay @param {Float64Array} sizes
   * @param {{profiler?: Profiler, steady?: boolean, from?: number, to?: number}} options
   */
  execute(segment, replay, sizes, options) {
    if (!options.from) this.#begin(segment, replay, sizes);
    replay.encode(sizes, this.#find, options);
  }

  /** @param {Segment} segment @param {Replay} replay @param {Float64Array} sizes */
  #begin(segment, replay, sizes) {
    const { workspace, suspects } = this;
    const { slots } = segment.main;
    // Uploads first: each one would otherwise cut the commands before it into a submit.
    if (this.#hosted.size)
      for (const id of this.#hosted.keys()) if (replay.values.has(id)) this.value(id);
    replay.writeUniforms(sizes);
    for (let i = 0; i < slots.length; i++)
      this.#slots[i] = workspace.poisoned(workspace.slot(i, sizes[slots[i]]));
    for (const value of segment.values) this.#stores.set(value.id, this.#allocate(value, sizes));
    if (workspace.faults.size > 0) {
      if (!suspects.size) workspace.device.stream.clear(workspace.status, 4);
      suspects.set(segment, sizes);
    }
  }

  /** @param {number} id */
  value(id) {
    return this.#stores.get(id) ?? this.upload(id, this.#hosted.get(id)?.bytes ?? new Uint8Array());
  }

  /** @param {Reference} reference */
  #find = (reference) => {
    const place = reference[0];
    if (place === "temporary") return this.#slots[reference[1]];
    if (place === "constant") return this.workspace.constants.get(reference[1]);
    return place === "value" ? this.value(reference[1]) : this.workspace.status;
  };

  /** @param {NewValue} value @param {Float64Array} sizes */
  #allocate({ id, bytes: total, grows, headBytes = 0, unless }, sizes) {
    const { pool, stream } = this.workspace.device;
    const bytes = sizes[total];
    const head = grows && sizes[headBytes] > 0 ? this.#find(grows) : null;
    const fits = head && head.used === sizes[headBytes] && head.capacity >= bytes;
    if (fits && !unless?.some((other) => this.#stores.get(other) === head)) {
      head.used = bytes;
      return head.retain();
    }
    const capacity = grows ? Math.max(1.5 * bytes, 1 << 16) : bytes;
    const store = this.workspace.poisoned(pool.acquire(bytes, capacity, this.lastStores.get(id)));
    this.lastStores.set(id, store);
    if (head) stream.copy(head, store, 0, sizes[headBytes]);
    return store;
  }

  /** A value that leaves, for the caller to release. @param {Leaving} leaving @param {Float64Array} sizes @returns {Tensor} */
  resolve({ type, dims: extents, buffer, order, items, literal }, sizes) {
    /** @param {number} expression */
    const valueOf = (expression) => sizes[expression];
    const dims = extents.map(valueOf);
    if (items) return fromItems(type, dims, items.map(valueOf));
    if (!buffer) return { type, dims, literal };
    const hosted = buffer[0] === "value" && this.#hosted.get(buffer[1]);
    if (hosted) return { type, dims, bytes: hosted.bytes, literal: hosted.literal };
    return { type, dims, order, store: this.#find(buffer).retain() };
  }

  /** @param {number} id */
  drop(id) {
    this.#stores.get(id)?.release();
    this.#stores.delete(id);
  }

  /** Release every value. The frame can then be used again. */
  clear() {
    for (const store of this.#stores.values()) store.release();
    this.#stores.clear();
    if (this.#hosted.size) this.#hosted.clear();
  }
}

/**
 * Raise the error that a shader reported, if any did.
 * @param {Uint8Array | undefined} bytes The fault word. @param {Iterable<[Segment, Float64Array]>} suspects
 */
export function throwIfFaulted(bytes, suspects) {
  const code = wordOf({ type: "uint32", dims: [], bytes }, 0);
  if (!code) return;
  for (const [{ faults }, sizes] of suspects) {
    const fault = faultError(faults[code], sizes);
    if (fault) throw fault;
  }
}
