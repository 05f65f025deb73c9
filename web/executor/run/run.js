// One run: walks a plan's tree of segments, and asks the compiler where it has no branch.

import { OnnxideError, faultError, throwIfCancelled } from "../../common/errors.js";
import { repeat } from "./loop.js";
import { Replay } from "./replay.js";
import {
  byteLength,
  fromItems,
  itemOf,
  mapTensors,
  release,
  signature,
  tensorsIn,
  toRowMajor,
  wordOf,
} from "../../common/values.js";

/** @typedef {import("../plan/format.js").Segment} Segment */
/** @typedef {import("../plan/format.js").Reference} Reference */
/** @typedef {import("../gpu/pool.js").Store} Store */
/** @typedef {import("../../common/values.js").Tensor} Tensor */
/** @typedef {import("../../common/values.js").Value} Value */

/**
 * The Python side of a session. A saved plan has none.
 * @typedef {object} Compiler
 * @property {(request: object, arrivals: Value[]) => Promise<{segment: Segment, blobs: Uint8Array[]}>} trace
 * @property {(segment: number, positions: number[]) => Promise<Pick<Segment, "shaders" | "expressions"> & {steps: import("../plan/format.js").Dispatch[]}>} variants
 * @property {(parent: number, index: number, values: Value[]) => Promise<Value[]>} fallback
 * @property {(freed: number[]) => unknown} forget
 */

/** The values of one pass through a program. */
class Frame {
  /** @type {Map<number, Store>} */
  stores = new Map();
  /** Values that arrived on the host, uploaded if a shader reads them. @type {Map<number, Tensor>} */
  hosted = new Map();

  /** @param {number} seed */
  constructor(seed) {
    this.symbols = [seed];
  }

  /** @param {number} id */
  drop(id) {
    this.stores.get(id)?.release();
    this.stores.delete(id);
  }
}

export class Run {
  /** The segments that ran. @type {Set<Segment>} */
  path = new Set();
  /** The segments that may have reported a fault, with their sizes. @type {Map<Segment, Float64Array>} */
  #suspects = new Map();

  /**
   * @param {import("./workspace.js").Workspace} workspace
   * @param {Compiler | null} compiler
   * @param {{signal?: AbortSignal, profiler?: import("../gpu/profiler.js").Profiler, poison?: boolean, check?: () => void}} options
   */
  constructor(workspace, compiler, options) {
    this.workspace = workspace;
    this.device = workspace.device;
    this.compiler = compiler;
    this.options = options;
  }

  /** Raise if the run should not go on. */
  check() {
    throwIfCancelled(this.options.signal);
    this.options.check?.();
    if (this.device.loss) throw this.device.loss;
  }

  /**
   * Run a program. `inputs` stay the caller's; the results are the caller's to release.
   * @param {Segment[]} candidates @param {object} origin Tells the compiler which program it is.
   * @param {Value[]} inputs @param {number} seed
   * @returns {Promise<Value[]>}
   */
  async program(candidates, origin, inputs, seed) {
    const frame = new Frame(seed);
    /** @type {any[]} */
    let arrivals = inputs;
    /** @type {Value[]} */
    const answers = [];
    try {
      for (;;) {
        this.check();
        const segment =
          this.#choose(candidates, arrivals, frame) ??
          (await this.#trace(candidates, origin, arrivals, frame));
        const state = /** @type {import("./workspace.js").Installed} */ (
          this.workspace.installed.get(segment)
        );
        const missing = state.replay.missing(this.workspace.sizes(segment, frame.symbols));
        if (missing.length) await this.#complete(segment, state, missing);
        const sizes = this.workspace.sizes(segment, frame.symbols);
        const compiling = state.replay.compile(sizes);
        if (compiling || this.workspace.unprepared.length) {
          const { signal } = this.options;
          await this.device.whileAlive(
            Promise.all([compiling, this.workspace.prepare(signal)]),
            signal,
          );
          this.check();
        }
        tensorsIn(arrivals).forEach((tensor, i) => {
          const id = segment.slots[i];
          if (id >= 0 && tensor.store) frame.stores.set(id, tensor.store.retain());
          else if (id >= 0) frame.hosted.set(id, tensor);
        });
        release(answers.splice(0));
        this.#execute(segment, state, sizes, frame);
        /** @param {import("../plan/format.js").LeavingValue[]} values */
        const resolve = (values) =>
          mapTensors(values, (leaving) => this.#resolve(leaving, sizes, frame));
        if (!segment.requests) return resolve(segment.results ?? []);
        const sent = segment.requests.map(({ read, cpu, loop }) =>
          resolve(read ?? cpu ?? loop ?? []),
        );
        for (const id of segment.drop) frame.drop(id);
        try {
          arrivals = await this.#answer(segment, sent, answers, seed);
        } finally {
          release(sent.flat());
        }
        candidates = segment.next ??= [];
        origin = { parent: segment.id };
      }
    } finally {
      release(answers);
      for (const id of frame.stores.keys()) frame.drop(id);
    }
  }

  /** @param {Segment[]} candidates @param {any[]} arrivals @param {Frame} frame */
  #choose(candidates, arrivals, { symbols }) {
    const accepts = signature(arrivals);
    const tensors = tensorsIn(arrivals);
    return candidates.find((segment) => {
      if (segment.accepts !== accepts) return false;
      for (const [symbol, position, source, at] of segment.symbols) {
        const tensor = tensors[position];
        symbols[symbol] =
          source === "dim" ? tensor.dims[at] : (source === "item" ? itemOf : wordOf)(tensor, at);
      }
      const sizes = this.workspace.sizes(segment, symbols);
      return segment.guards.every(
        ([condition, expected]) => Boolean(sizes[condition]) === expected,
      );
    });
  }

  /** @param {Segment[]} candidates @param {object} origin @param {any[]} arrivals @param {Frame} frame */
  async #trace(candidates, origin, arrivals, frame) {
    if (!this.compiler) {
      const shapes = tensorsIn(arrivals).map(({ type, dims }) => `${type}[${dims.join(", ")}]`);
      const where = "parent" in origin ? "values computed in the run" : "inputs";
      throw new OnnxideError(
        "unsupported",
        `the saved plan does not cover these ${where}: ${shapes.join(", ")}`,
      );
    }
    const request = { ...origin, symbols: frame.symbols, seed: frame.symbols[0] };
    const { segment, blobs } = await this.compiler.trace(request, arrivals);
    this.options.check?.();
    this.device.checked("validation", () => this.workspace.install(segment, blobs));
    // The newest goes first: it is the likeliest to fit the next run.
    candidates.unshift(segment);
    if (this.#choose([segment], arrivals, frame)) return segment;
    throw new OnnxideError("limit", "a size in this model is too large to compute exactly");
  }

  /**
   * Fill in deferred variants.
   * @param {Segment} segment @param {import("./workspace.js").Installed} state @param {number[]} positions
   */
  async #complete(segment, state, positions) {
    if (!this.compiler) throw new OnnxideError("model", "the saved plan is incomplete");
    const { steps, shaders, expressions } = await this.compiler.variants(segment.id, positions);
    for (const [id, shader] of Object.entries(shaders)) this.workspace.shaders.set(+id, shader);
    positions.forEach((position, i) => (segment.main.steps[position] = steps[i]));
    segment.expressions = expressions;
    state.replay.close();
    state.replay = new Replay(this.device, segment.main, this.workspace.shaders);
    state.reads = expressions.filter(([op]) => op === "symbol").map((row) => row[1]);
    state.sizes = null;
  }

  /** @param {Segment} segment @param {import("./workspace.js").Installed} state @param {Float64Array} sizes @param {Frame} frame */
  #execute(segment, state, sizes, frame) {
    const { workspace, device } = this;
    this.path.add(segment);
    if (!segment.main.steps.length && !segment.values.length) return;
    const slots = segment.main.slots.map((bytes, index) => workspace.slot(index, sizes[bytes]));
    /** @param {Reference} reference @returns {Store} */
    const find = (reference) =>
      reference[0] === "temporary" ? slots[reference[1]] : this.#find(reference, frame, state);
    device.checked("validation", () => {
      // Uploads first: each one would otherwise cut the commands before it into a submit.
      for (const id of frame.hosted.keys()) if (state.replay.values.has(id)) find(["value", id]);
      if (this.options.poison) for (const slot of slots) this.#poison(slot);
      if (workspace.faults.size > 0) {
        if (!this.#suspects.size) device.stream.clear(workspace.status, 4);
        this.#suspects.set(segment, sizes);
      }
      for (const value of segment.values)
        frame.stores.set(value.id, this.#allocate(value, sizes, frame, state));
      state.replay.encode(sizes, find, this.options);
    });
  }

  /** @param {Reference} reference @param {Frame} frame @param {import("./workspace.js").Installed} [state] */
  #find([place, id], frame, state) {
    if (place === "constant") return this.workspace.constants.get(id);
    if (place === "status") return this.workspace.status;
    let store = frame.stores.get(id);
    if (!store) {
      store = this.upload(/** @type {Tensor} */ (frame.hosted.get(id)), state?.lastStores.get(id));
      frame.stores.set(id, store);
      state?.lastStores.set(id, store);
    }
    return store;
  }

  /** @param {Tensor} tensor A host tensor. @param {Store} [preferred] */
  upload({ bytes = new Uint8Array() }, preferred) {
    const store = this.device.pool.acquire(bytes.length, bytes.length, preferred);
    if (this.options.poison) this.#poison(store);
    this.device.stream.write(store, 0, bytes);
    return store;
  }

  /** @param {import("../plan/format.js").NewValue} value @param {Float64Array} sizes @param {Frame} frame @param {import("./workspace.js").Installed} state */
  #allocate({ id, bytes: total, grows, headBytes = 0, unless = [] }, sizes, frame, state) {
    const { pool, stream } = this.device;
    const bytes = sizes[total];
    const head = grows && sizes[headBytes] > 0 ? this.#find(grows, frame, state) : null;
    const fits = head && head.used === sizes[headBytes] && head.capacity >= bytes;
    if (fits && !unless.some((other) => frame.stores.get(other) === head)) {
      head.used = bytes;
      return head.retain();
    }
    const store = pool.acquire(
      bytes,
      grows ? Math.max(1.5 * bytes, 1 << 16) : bytes,
      state.lastStores.get(id),
    );
    state.lastStores.set(id, store);
    if (this.options.poison) this.#poison(store);
    if (head) stream.copy(head, store, 0, sizes[headBytes]);
    return store;
  }

  /** Fill a buffer with NaNs, so that a test sees any read of what was never written. @param {Store} store */
  #poison(store) {
    this.device.stream.write(store, 0, new Uint8Array(store.capacity).fill(0xff));
  }

  /** @param {import("../plan/format.js").Leaving} leaving @param {Float64Array} sizes @param {Frame} frame @returns {Tensor} */
  #resolve({ type, dims: extents, buffer, order, items, literal }, sizes, frame) {
    const dims = extents.map((extent) => sizes[extent]);
    if (items)
      return fromItems(
        type,
        dims,
        items.map((item) => sizes[item]),
      );
    if (!buffer) return { type, dims, literal };
    const hosted = buffer[0] === "value" && frame.hosted.get(buffer[1]);
    if (hosted) return { type, dims, bytes: hosted.bytes, literal: hosted.literal };
    return { type, dims, order, store: this.#find(buffer, frame).retain() };
  }

  /**
   * @param {Segment} segment @param {Value[][]} sent
   * @param {Value[]} owned Collects the answers that hold GPU buffers. @param {number} seed
   */
  async #answer(segment, sent, owned, seed) {
    const requests = segment.requests ?? [];
    const fetched = await this.toHost(
      sent.flatMap((values, i) => (requests[i].loop ? [] : values)),
    );
    const answers = [];
    for (const [index, request] of requests.entries()) {
      if (request.loop) {
        const results = await repeat(
          this,
          request,
          { parent: segment.id, loop: index },
          sent[index],
          seed,
        );
        owned.push(...results);
        answers.push(results);
        continue;
      }
      const values = fetched.splice(0, sent[index].length);
      if (request.cpu && !this.compiler)
        throw new OnnxideError("unsupported", "a saved plan cannot use the CPU fallback");
      const started = performance.now();
      answers.push(
        request.cpu && this.compiler
          ? await this.compiler.fallback(segment.id, index, values)
          : values,
      );
      if (request.cpu) this.options.profiler?.addCpu(request, performance.now() - started);
    }
    return answers;
  }

  /**
   * Start bringing values to the host, along with the fault word. The values that `ready` gives
   * are views of mapped memory, valid until `close`.
   * @param {Value[]} values
   */
  download(values) {
    const tensors = tensorsIn(values).filter((tensor) => tensor.store);
    const ranges = tensors.map((tensor) => ({
      store: /** @type {Store} */ (tensor.store),
      bytes: byteLength(tensor),
    }));
    const { stream } = this.device;
    const { status } = this.workspace;
    if (this.#suspects.size) ranges.push({ store: status, bytes: 4 });
    const download = stream.download(ranges, status);
    const ready = download.ready.then(() => {
      const views = download.views();
      const code = wordOf({ type: "uint32", dims: [], bytes: views[tensors.length] }, 0);
      if (code) this.#raiseFault(code);
      let next = 0;
      return mapTensors(values, (tensor) => {
        const { type, dims, store } = tensor;
        return store ? { type, dims, bytes: toRowMajor(tensor, views[next++]) } : tensor;
      });
    });
    const { signal } = this.options;
    return {
      ready: signal ? this.device.whileAlive(ready, signal) : ready,
      close: () => download.close(),
    };
  }

  /** @param {number} code What a shader left in the status word. */
  #raiseFault(code) {
    for (const [{ faults }, sizes] of this.#suspects) {
      const fault = faultError(faults[code], sizes);
      if (fault) throw fault;
    }
  }

  /** Copies of `values` on the host, now. @param {Value[]} values @param {boolean} [wait] Wait for the GPU even if none is on it. @returns {Promise<Value[]>} */
  async toHost(values, wait = false) {
    if (!wait && !tensorsIn(values).some((tensor) => tensor.store)) return values;
    const download = this.download(values);
    this.device.stream.submit();
    try {
      return mapTensors(await download.ready, (tensor) => ({
        ...tensor,
        bytes: tensor.bytes?.slice(),
      }));
    } finally {
      download.close();
    }
  }
}
