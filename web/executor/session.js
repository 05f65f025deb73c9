// A model on a device: queues runs, and hands their results over.

import { OnnxideError } from "./errors.js";
import { GpuTensor, checkFeeds, fromPublic, listed, toPublic } from "./feeds.js";
import { programKey } from "./plan.js";
import { Profiler } from "./profiler.js";
import { Run } from "./run.js";
import { mapTensors, release, retain, tensorsIn } from "./values.js";
import { Workspace } from "./workspace.js";

/** @typedef {import("./device.js").Device} Device */
/** @typedef {import("./plan.js").Declared} Declared */
/** @typedef {import("./values.js").Value} Value */
/** @typedef {{outputs?: string[] | null, keep?: string[] | null, seed?: number | null, signal?: AbortSignal}} RunOptions */

/** Past this many cached segments, plans are dropped and traced again as needed. */
const MOST_SEGMENTS = 512;

export class Session {
  /** @type {Declared[]} */
  inputs = [];
  /** @type {Declared[]} */
  outputs = [];
  /** The segments of the latest run. @type {import("./plan.js").Segment[]} */
  path = [];
  closed = false;
  poison = false;
  /** Loads the model onto a new device after a loss, if that can be done. @type {(() => Promise<void>) | null} */
  recover = null;
  /** Whether `workspace` lacks weights, because a recovery has not finished. */
  #hollow = false;
  #stale = false;
  #turn = Promise.resolve();
  #queued = 0;

  /** @param {Device} device @param {import("./run.js").Compiler | null} compiler */
  constructor(device, compiler = null) {
    this.compiler = compiler;
    this.workspace = new Workspace(device);
    device.sessions++;
  }

  get device() {
    return this.workspace.device;
  }

  get constants() {
    return this.workspace.constants;
  }

  /** Start over on another device, with no weights yet. @param {Device} device */
  moveTo(device) {
    this.#leave();
    this.workspace = new Workspace(device);
    device.sessions++;
  }

  /**
   * Run with JavaScript's tensors, `{type, dims, data}`, or kept ones.
   * @param {Record<string, any>} feeds @param {RunOptions} [options]
   */
  run(feeds, options = {}) {
    return this.#runPublic(feeds, options, false).then(({ outputs }) => outputs);
  }

  /** The GPU time of each dispatch of one run. @param {Record<string, any>} feeds @param {RunOptions} [options] */
  async profile(feeds, options = {}) {
    const { outputs, timings } = await this.#runPublic(feeds, options, true);
    for (const output of Object.values(outputs).flat()) if (output instanceof GpuTensor) output.close();
    return timings;
  }

  /** @param {Record<string, any>} feeds @param {RunOptions} options @param {boolean} profile */
  async #runPublic(feeds, options, profile) {
    if (!feeds || typeof feeds !== "object") throw new OnnxideError("input", "feeds must be an object of tensors by name");
    const values = new Map(Object.entries(feeds).map(([name, feed]) => [name, fromPublic(name, feed)]));
    return this.execute(values, { ...options, profile }, (names, results, timings) => {
      const converted = mapTensors(results, (tensor) => (tensor.store ? new GpuTensor(tensor) : toPublic(tensor)));
      return { outputs: Object.fromEntries(names.map((name, i) => [name, converted[i]])), timings };
    });
  }

  /**
   * Queue a run. `deliver` takes over the kept results' buffers, and must copy the others' bytes.
   * @template T
   * @param {Map<string, Value>} feeds
   * @param {RunOptions & {profile?: boolean}} options
   * @param {(names: string[], results: Value[], timings: import("./profiler.js").Timing[]) => T} deliver
   */
  async execute(feeds, { outputs, keep, seed, signal, profile }, deliver) {
    this.#checkOpen();
    const { names, values } = checkFeeds(this.inputs, feeds);
    const wanted = checkNames("outputs", outputs) ?? this.outputs.map(({ name }) => name);
    const keeping = new Set(checkNames("keep", keep));
    const kept = wanted.filter((name) => keeping.delete(name));
    if (keeping.size) throw new OnnxideError("input", `keep names ${listed([...keeping])}, which is not among the outputs`);
    if (seed != null && !Number.isInteger(seed)) throw new OnnxideError("input", `the seed must be a whole number, not ${seed}`);
    const origin = { feeds: names, outputs: wanted, keep: kept };
    const needsRecovery = Boolean(this.device.loss) || this.#hollow;
    retain(values);
    const endTurn = await this.#takeTurn();
    /** @type {Value[]} */
    let results = [];
    /** @type {Profiler | undefined} */
    let profiler;
    /** @type {ReturnType<Run["download"]> | undefined} */
    let download;
    try {
      const isKept = new Set(kept);
      try {
        if (needsRecovery) await this.#recover();
        if (profile) profiler = new Profiler(this.device);
        const run = new Run(this.workspace, this.compiler, { signal, profiler, poison: this.poison, check: () => this.#checkOpen() });
        const candidates = await this.#candidates(run, origin, values);
        results = await run.program(candidates, origin, values, (seed ?? Math.random() * 2 ** 32) >>> 0);
        results = results.map((value, i) => (isKept.has(wanted[i]) ? onGpu(run, value) : value));
        download = run.download(results.map((value, i) => (isKept.has(wanted[i]) ? null : value)));
        // The copies are encoded, so the next run may have these buffers.
        release(results.filter((_, i) => !isKept.has(wanted[i])));
        results = results.map((value, i) => (isKept.has(wanted[i]) ? value : null));
        this.path = [...run.path];
      } finally {
        release(values);
        endTurn();
      }
      const fetched = await download.ready;
      const timings = profiler ? await profiler.finish() : [];
      this.#checkOpen();
      const all = results.splice(0).map((value, i) => value ?? fetched[i]);
      return deliver(wanted, all, timings);
    } catch (error) {
      // After a failed allocation or submit, derived constants and bind groups may be invalid.
      if (error instanceof OnnxideError && ["device", "limit"].includes(error.code)) this.#stale = true;
      throw error;
    } finally {
      release(results);
      download?.close();
      profiler?.close();
    }
  }

  /** Waits for earlier runs to be encoded. They need not have finished on the GPU. */
  async #takeTurn() {
    const earlier = this.#turn;
    let finish = () => {};
    this.#turn = new Promise((resolve) => (finish = resolve));
    this.#queued++;
    await earlier;
    return () => {
      // Runs that were queued together share a submit and a mapping.
      if (--this.#queued === 0) this.device.stream.submit();
      finish();
    };
  }

  async #recover() {
    if (!this.recover || !(this.device.loss || this.#hollow)) return;
    this.#hollow = true;
    await this.recover();
    this.#hollow = false;
  }

  /** @param {Run} run @param {{feeds: string[], outputs: string[], keep: string[]}} origin @param {Value[]} values */
  async #candidates(run, { feeds, outputs, keep }, values) {
    const { workspace } = this;
    run.check();
    const foreign = tensorsIn(values).find(({ store }) => store && store.device !== this.device);
    if (foreign) throw foreign.store?.device.loss ?? new OnnxideError("input", "a fed tensor is on another device");
    if (this.compiler && (this.#stale || workspace.installed.size > MOST_SEGMENTS)) {
      this.#stale = false;
      workspace.forget();
      await this.compiler.forget([...workspace.replaced.keys()]);
    }
    const key = programKey(feeds, outputs, keep);
    const candidates = workspace.programs.get(key) ?? [];
    if (this.compiler) workspace.programs.set(key, candidates);
    else if (!candidates.length)
      throw new OnnxideError("unsupported", "the saved plan does not cover this choice of inputs, outputs and kept outputs");
    return candidates;
  }

  #checkOpen() {
    if (this.closed) throw new OnnxideError("closed", "the session was closed");
  }

  #leave() {
    const { device } = this;
    this.workspace.close();
    device.sessions--;
    device.trim();
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    // A run that is under way stops at its next check; its buffers must last until then.
    if (this.#queued) this.#turn.then(() => this.#leave());
    else this.#leave();
  }
}

/** @param {string} option @param {unknown} names */
function checkNames(option, names) {
  if (names == null) return null;
  if (!Array.isArray(names) || names.some((name) => typeof name !== "string"))
    throw new OnnxideError("input", `${option} must be a list of names`);
  return /** @type {string[]} */ ([...new Set(names)]);
}

/** @param {Run} run @param {Value} value */
function onGpu(run, value) {
  return mapTensors([value], (tensor) => (tensor.bytes ? { type: tensor.type, dims: tensor.dims, store: run.upload(tensor) } : tensor))[0];
}
