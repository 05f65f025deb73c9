// One run: walks a plan's tree of segments, and asks the compiler where it has no branch.

import { takeBreak } from "../../common/breaks.js";
import { OnnxideError, throwIfCancelled } from "../../common/errors.js";
import { Frame, throwIfFaulted } from "./frame.js";
import { branch, repeat } from "./loop.js";
import { Replay } from "./replay.js";
import { act, listed } from "./sequences.js";
import { STEPS_AT_ONCE } from "./setup.js";
import { isLarge } from "./visits.js";
import {
  byteLength,
  gapsOf,
  itemOf,
  mapTensors,
  release,
  retain,
  signature,
  tensorsIn,
  toRowMajor,
  wordOf,
} from "../../common/values.js";

/** @typedef {import("../plan/format.js").Segment} Segment */
/** @typedef {import("../gpu/pool.js").Store} Store */
/** @typedef {import("./visits.js").Step} Step */
/** @typedef {import("../../common/values.js").Value} Value */

/** @type {Record<string, typeof itemOf>} */
const CONTENTS = { item: itemOf, word: wordOf, gaps: gapsOf };

/** @param {Segment} segment @param {import("../../common/values.js").Tensor[]} tensors Those that arrive. @param {number[]} symbols */
function readSymbols(segment, tensors, symbols) {
  for (const [symbol, position, source, at] of segment.symbols) {
    const tensor = tensors[position];
    symbols[symbol] = source === "dim" ? tensor.dims[at] : CONTENTS[source](tensor, at);
  }
}

/**
 * The Python side of a session. A saved plan has none.
 * @typedef {object} Compiler
 * @property {() => Promise<void>} wake Start it, if cached plans have served until now.
 * @property {(request: object, arrivals: Value[]) => Promise<{segment: Segment, blobs: Uint8Array[]}>} trace
 * @property {(segment: number, positions: number[]) => Promise<Pick<Segment, "shaders" | "expressions"> & {steps: import("../plan/format.js").Dispatch[]}>} variants
 * @property {(parent: number, index: number, values: Value[]) => Promise<Value[]>} fallback
 * @property {(freed: number[]) => unknown} forget
 */

export class Run {
  /** The segments that ran. @type {Set<Segment>} */
  path = new Set();
  /** @type {import("./frame.js").Suspects} */
  #suspects = new Map();
  #isLarge = false;

  /**
   * @param {import("./workspace.js").Workspace} workspace
   * @param {Compiler | null} compiler
   * @param {{signal?: AbortSignal, profiler?: import("../gpu/profiler.js").Profiler, visits?: import("./visits.js").Visits | null, check?: () => void}} options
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
    const results = await this.#program(candidates, origin, inputs, seed, null);
    const plain = retain(listed(results));
    release(results);
    return plain;
  }

  /**
   * @param {Segment[]} candidates @param {object} origin @param {Value[]} inputs @param {number} seed
   * @param {Step | null} before The step whose loop or branch this program is.
   * @returns {Promise<Value[]>}
   */
  async #program(candidates, origin, inputs, seed, before) {
    const frame = new Frame(this.workspace, this.#suspects);
    const symbols = [seed];
    /** @type {any[]} */
    let arrivals = inputs;
    /** @type {Value[]} */
    const answers = [];
    try {
      for (;;) {
        this.check();
        const segment =
          this.#choose(candidates, arrivals, symbols) ??
          (await this.#trace(candidates, origin, arrivals, symbols));
        const state = /** @type {import("./workspace.js").Installed} */ (
          this.workspace.installed.get(segment)
        );
        const missing = state.replay.missing(this.workspace.sizes(segment, symbols));
        if (missing.length) await this.#complete(segment, state, missing);
        const sizes = this.workspace.sizes(segment, symbols);
        const step = { before, origin, arrivals, segment };
        this.#note(step, state, sizes);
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
          if (segment.slots[i] >= 0) frame.receive(segment.slots[i], tensor);
        });
        release(answers.splice(0));
        frame.lastStores = state.lastStores;
        if (state.warm !== state.replay && segment.main.steps.length)
          await this.#executeFirst(frame, segment, state, sizes);
        else if (segment.main.steps.length || segment.values.length)
          this.device.checked("validation", () =>
            frame.execute(segment, state.replay, sizes, this.options),
          );
        /** @param {import("../plan/format.js").LeavingValue[]} values */
        const resolve = (values) => mapTensors(values, (leaving) => frame.resolve(leaving, sizes));
        if (!segment.requests) return resolve(segment.results ?? []);
        const sent = segment.requests.map(({ read, cpu, loop, branch, sequence }) =>
          resolve(read ?? cpu ?? loop ?? branch ?? sequence ?? []),
        );
        for (const id of segment.drop) frame.drop(id);
        try {
          arrivals = await this.#answer(step, sent, answers, seed);
        } finally {
          release(sent.flat());
        }
        candidates = segment.next ??= [];
        origin = { parent: segment.id };
        before = step;
      }
    } finally {
      release(answers);
      frame.clear();
    }
  }

  /**
   * A segment's first run makes all of its bind groups, which is too much for one task.
   * @param {Frame} frame @param {Segment} segment
   * @param {import("./workspace.js").Installed} state @param {Float64Array} sizes
   */
  async #executeFirst(frame, segment, state, sizes) {
    const { profiler } = this.options;
    for (let from = 0; from < segment.main.steps.length; from += STEPS_AT_ONCE) {
      await takeBreak();
      const options = { profiler, from, to: from + STEPS_AT_ONCE };
      this.device.checked("validation", () => frame.execute(segment, state.replay, sizes, options));
    }
    state.warm = state.replay;
  }

  /** @param {Segment[]} candidates @param {any[]} arrivals @param {number[]} symbols */
  #choose(candidates, arrivals, symbols) {
    const accepts = signature(arrivals);
    const tensors = tensorsIn(arrivals);
    return candidates.find((segment) => {
      if (segment.accepts !== accepts) return false;
      readSymbols(segment, tensors, symbols);
      const sizes = this.workspace.sizes(segment, symbols);
      return segment.guards.every(
        ([condition, expected]) => Boolean(sizes[condition]) === expected,
      );
    });
  }

  /** @param {Segment[]} candidates @param {object} origin @param {any[]} arrivals @param {number[]} symbols */
  async #trace(candidates, origin, arrivals, symbols) {
    if (!this.compiler) {
      const shapes = tensorsIn(arrivals).map(({ type, dims }) => `${type}[${dims.join(", ")}]`);
      const where = "parent" in origin ? "values computed in the run" : "inputs";
      throw new OnnxideError(
        "unsupported",
        `the saved plan does not cover these ${where}: ${shapes.join(", ")}`,
      );
    }
    const request = { ...origin, symbols, seed: symbols[0] };
    const { segment, blobs } = await (await this.#awake(this.compiler)).trace(request, arrivals);
    this.options.check?.();
    readSymbols(segment, tensorsIn(arrivals), symbols);
    await this.workspace.install(segment, blobs, symbols);
    // The newest goes last, so that a run's path never changes: a saved plan then has the same.
    candidates.push(segment);
    if (this.#choose([segment], arrivals, symbols)) return segment;
    throw new OnnxideError("limit", "a size in this model is too large to compute exactly");
  }

  /** A run can be cancelled while Python starts, though not once it has asked. @param {Compiler} compiler */
  async #awake(compiler) {
    await this.device.whileAlive(compiler.wake(), this.options.signal);
    return compiler;
  }

  /**
   * Fill in deferred variants.
   * @param {Segment} segment @param {import("./workspace.js").Installed} state @param {number[]} positions
   */
  async #complete(segment, state, positions) {
    if (!this.compiler) throw new OnnxideError("model", "the saved plan is incomplete");
    const { steps, shaders, expressions } = await (
      await this.#awake(this.compiler)
    ).variants(segment.id, positions);
    for (const [id, shader] of Object.entries(shaders)) this.workspace.shaders.set(+id, shader);
    positions.forEach((position, i) => (segment.main.steps[position] = steps[i]));
    segment.expressions = expressions;
    state.replay.close();
    state.replay = new Replay(this.device, segment.main, this.workspace.shaders);
    state.reads = expressions.filter(([op]) => op === "symbol").map((row) => row[1]);
    state.sizes = null;
  }

  /** @param {Step} step @param {import("./workspace.js").Installed} state @param {Float64Array} sizes */
  #note(step, state, sizes) {
    const { visits } = this.options;
    this.path.add(step.segment);
    if (!visits) return;
    if (state.noted !== sizes) this.#isLarge ||= isLarge(step, sizes);
    if (!state.noted || this.#isLarge) visits.note(step, !state.noted);
    state.noted = this.#isLarge || sizes;
  }

  /**
   * @param {Step} step @param {Value[][]} sent
   * @param {Value[]} owned Collects the answers that hold GPU buffers. @param {number} seed
   */
  async #answer(step, sent, owned, seed) {
    const { id, requests = [] } = step.segment;
    const wanted = requests.map(({ read, cpu, branch }, i) =>
      read || cpu ? listed(sent[i]) : sent[i].slice(0, branch ? 1 : 0),
    );
    const fetched = await this.toHost(wanted.flat());
    const answers = [];
    for (const [index, request] of requests.entries()) {
      let values = fetched.splice(0, wanted[index].length);
      /** @type {import("./loop.js").Body} */
      const body = (inputs, bodySeed) =>
        this.#program((request.body ??= []), { parent: id, loop: index }, inputs, bodySeed, step);
      if (request.loop) values = await repeat(this, request, body, sent[index], seed);
      else if (request.branch) values = await branch(body, values[0], sent[index], seed);
      else if (request.sequence) values = [await act(this, request, sent[index])];
      else if (request.cpu) {
        if (!this.compiler)
          throw new OnnxideError("unsupported", "a saved plan cannot use the CPU fallback");
        const started = performance.now();
        values = await (await this.#awake(this.compiler)).fallback(id, index, values);
        this.options.profiler?.addCpu(request, performance.now() - started);
      }
      owned.push(...values);
      answers.push(values);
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
    const download = stream.download(ranges);
    const ready = download.ready.then(() => {
      const views = download.views();
      throwIfFaulted(views[tensors.length], this.#suspects);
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
