// A model on a device: queues runs, and hands their results over.

import { OnnxideError } from "../../common/errors.js";
import { checkFeeds, checkNames, listed } from "./feeds.js";
import { programKey } from "../plan/format.js";
import { runPublic } from "./public.js";
import { Routine } from "./captured_run.js";
import { Run } from "./run.js";
import { mapTensors, release, retain, tensorsIn } from "../../common/values.js";
import { Workspace } from "./workspace.js";

/** @typedef {import("../gpu/device.js").Device} Device */
/** @typedef {import("../gpu/profiler.js").Profiler} Profiler */
/** @typedef {import("../plan/format.js").Declared} Declared */
/** @typedef {import("../../common/values.js").Value} Value */
/** @typedef {{outputs?: string[] | null, keep?: string[] | null, seed?: number | null, signal?: AbortSignal}} RunOptions */
/**
 * While the GPU works, this gets a run's results: kept ones whole, for it to retain, and the others
 * without their bytes. The function that it gives gets those bytes, to copy.
 * @template T
 * @typedef {(names: string[], expected: Value[]) => (fetched: Uint8Array[], timings?: import("../gpu/profiler.js").Timing[]) => T} Expect
 */

/** Past this many cached segments, plans are dropped and traced again as needed. */
const MOST_SEGMENTS = 512;
const MOST_ROUTINES = 256;
/** Later runs wait their turn on the host. Each one on the GPU holds a mapping and error scopes. */
const MOST_IN_FLIGHT = 256;
/** Errors after which the compiler and the executor are known to agree on what has been traced. */
const ORDERLY = new Set(["input", "model", "unsupported", "device", "closed", "cancelled", "load"]);

export class Session {
  /** @type {Declared[]} */
  inputs = [];
  /** @type {Declared[]} */
  outputs = [];
  /** How `generate` is to feed it, if it is a decoder. @type {any} */
  decoder = null;
  /** The segments of the latest run. @type {import("../plan/format.js").Segment[]} */
  path = [];
  /** By the `form` of the run that each came from, oldest first. @type {Map<string | number, Routine>} */
  routines = new Map();
  closed = false;
  /** Whether any run has been queued. */
  hasRun = false;
  /** What its runs have been through, if it can be saved. @type {import("./visits.js").Visits | null} */
  visits = null;
  /** Loads the model onto a new device after a loss, if that can be done. @type {(() => Promise<void>) | null} */
  recover = null;
  /** Whether `workspace` lacks weights, because a recovery has not finished. */
  #hollow = false;
  /** @type {Promise<void> | null} */
  #recovery = null;
  /** Whether a run failed in a way that may have left its plan half installed. */
  #stale = false;
  /** The device's count of failures when the workspace was last known to be sound. */
  #failures = 0;
  #turn = Promise.resolve();
  #queued = 0;
  /** Runs that are encoded and have not ended. */
  #inFlight = 0;
  /** Lets the run that waits for those go on. @type {((value?: unknown) => void) | null} */
  #resume = null;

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
    this.path = [];
    this.workspace = Object.assign(new Workspace(device), { poison: this.workspace.poison });
    device.sessions++;
  }

  /**
   * Run with JavaScript's tensors, `{type, dims, data}`, or kept ones.
   * @param {Record<string, any>} feeds @param {RunOptions} [options]
   */
  run(feeds, options = {}) {
    return runPublic(this, feeds, options).then(({ outputs }) => outputs);
  }

  /**
   * Queue a run like an earlier one. Gives null, having done nothing, if it has to go to `execute`.
   * @template T
   * @param {Routine} routine @param {Parameters<Routine["encode"]>[0]} inputs
   * @param {Expect<T>} expect @param {AbortSignal} [signal]
   */
  repeat(routine, inputs, expect, signal) {
    const { workspace, device } = this;
    const sound = !this.#stale && !device.loss && this.#failures === device.failures;
    const waits = this.#queued || this.#inFlight >= MOST_IN_FLIGHT;
    if (!sound || this.closed || waits || !routine.accepts(workspace, inputs)) return null;
    const { stream } = device;
    const encode = () => {
      const encoded = routine.encode(inputs, this.path === routine.path);
      stream.submitSoon();
      return encoded;
    };
    /** @returns {Promise<T>} */
    const run = async () => {
      const failures = device.failures;
      /** @type {ReturnType<typeof encode> | undefined} */
      let encoded;
      this.#inFlight++;
      try {
        // A run that joins others may not call WebGPU at all, and then needs no error scope.
        encoded = stream.isIdle ? device.checked("validation", encode) : encode();
        const { results, download } = encoded;
        this.path = routine.path;
        const deliver = expect(routine.names, results);
        await (signal ? device.whileAlive(download.ready, signal) : download.ready);
        this.#checkOutcome(device, failures);
        return deliver(routine.read(download.views()));
      } catch (error) {
        throw this.#failed(error);
      } finally {
        release(encoded?.results ?? []);
        encoded?.download.close();
        this.#land();
      }
    };
    return run();
  }

  /**
   * Queue a run. With a `form`, it leaves a routine under that key if it can.
   * @template T
   * @param {Map<string, Value>} feeds
   * @param {RunOptions & {timed?: (device: Device) => Profiler, form?: string | number, declared?: Declared[]}} options
   * @param {Expect<T>} expect
   */
  async execute(feeds, { outputs, keep, seed, signal, timed, form, declared }, expect) {
    this.#checkOpen();
    const { names, values } = checkFeeds(declared ?? this.inputs, feeds);
    const wanted = checkNames("outputs", outputs) ?? this.outputs.map(({ name }) => name);
    const keeping = new Set(checkNames("keep", keep));
    const kept = wanted.filter((name) => keeping.delete(name));
    if (keeping.size)
      throw new OnnxideError(
        "input",
        `keep names ${listed([...keeping])}, which is not among the outputs`,
      );
    if (seed != null && !Number.isInteger(seed))
      throw new OnnxideError("input", `the seed must be a whole number, not ${seed}`);
    if (signal && typeof signal.addEventListener !== "function")
      throw new OnnxideError("input", "signal must be an AbortSignal");
    const origin = { feeds: names, outputs: wanted, keep: kept };
    const needsRecovery = Boolean(this.device.loss) || this.#hollow;
    this.hasRun = true;
    retain(values);
    const { earlier, endTurn } = this.#takeTurn();
    /** @type {Value[]} */
    let results = [];
    /** @type {Profiler | undefined} */
    let profiler;
    /** @type {ReturnType<Run["download"]> | undefined} */
    let download;
    try {
      const isKept = new Set(kept);
      let { device } = this;
      let failures = 0;
      let started = false;
      try {
        if (this.#queued > 1) await unlessCancelled(earlier, signal);
        if (this.#inFlight >= MOST_IN_FLIGHT) await unlessCancelled(this.#room(), signal);
        if (needsRecovery) await unlessCancelled(this.#recover(), signal);
        started = true;
        device = this.device;
        failures = device.failures;
        profiler = timed?.(device);
        const run = new Run(this.workspace, this.compiler, {
          signal,
          profiler,
          visits: this.visits,
          check: () => this.#checkOpen(),
        });
        results = await this.#runProgram(
          run,
          origin,
          values,
          (seed ?? Math.random() * 2 ** 32) >>> 0,
        );
        results = results.map((value, i) => (isKept.has(wanted[i]) ? onGpu(run, value) : value));
        const leaving = results.filter((_, i) => !isKept.has(wanted[i]));
        download = run.download(leaving);
        this.#inFlight++;
        // The copies are encoded, so the next run may have these buffers.
        release(leaving);
        results = results.map((value, i) => (isKept.has(wanted[i]) ? value : outline(value)));
        this.path = [...run.path];
        if (form)
          this.#remember(form, Routine.of(this.workspace, this.path[0], origin, feeds, results));
      } finally {
        release(values);
        // Whatever this run has set going, or was still waiting for, must stop before the next begins.
        const unfinished = started ? this.workspace.preparing : earlier.then(() => this.#recovery);
        if (unfinished) unfinished.then(endTurn, endTurn);
        else endTurn();
      }
      const deliver = expect(wanted, results);
      const fetched = tensorsIn(await download.ready).flatMap(({ bytes }) => bytes ?? []);
      const timings = profiler ? await profiler.finish() : [];
      this.#checkOutcome(device, failures);
      return deliver(fetched, timings);
    } catch (error) {
      throw this.#failed(error);
    } finally {
      release(results);
      download?.close();
      profiler?.close();
      if (download) this.#land();
    }
  }

  /** Resolves when half of the runs in flight have ended, so that the next ones share submits. */
  #room() {
    this.device.stream.submit();
    return new Promise((resolve) => (this.#resume = resolve));
  }

  #land() {
    if (--this.#inFlight > MOST_IN_FLIGHT / 2) return;
    this.#resume?.();
    this.#resume = null;
  }

  /** @param {string | number} form @param {Routine | null} routine */
  #remember(form, routine) {
    const { routines } = this;
    if (routine) routines.set(form, routine);
    if (routines.size > MOST_ROUTINES) routines.delete(routines.keys().next().value ?? "");
  }

  /** @param {Device} device @param {number} failures Its count when the run began. */
  #checkOutcome(device, failures) {
    this.#checkOpen();
    // Another run's download may have taken the report of an error in a submit that they shared.
    if (device.failures !== failures) throw device.failure;
  }

  /** Gives the error to raise. @param {unknown} error */
  #failed(error) {
    if (!(error instanceof OnnxideError && ORDERLY.has(error.code))) this.#stale = true;
    // Closing takes the compiler away, so whatever went wrong after that is only a symptom.
    this.#checkOpen();
    return error;
  }

  /** A run starts once `earlier` runs are encoded. They need not have finished on the GPU. */
  #takeTurn() {
    const earlier = this.#turn;
    let finish = () => {};
    this.#turn = new Promise((resolve) => (finish = resolve));
    this.#queued++;
    const endTurn = () => {
      try {
        // Runs that were queued together share a submit and a mapping.
        if (--this.#queued === 0) this.device.stream.submitAndWorkAhead();
      } finally {
        finish();
      }
    };
    return { earlier, endTurn };
  }

  async #recover() {
    this.#checkOpen();
    if (!this.recover || !(this.device.loss || this.#hollow)) return;
    this.#hollow = true;
    await (this.#recovery = this.recover().finally(() => (this.#recovery = null)));
    this.#hollow = false;
  }

  /**
   * @param {Run} run @param {{feeds: string[], outputs: string[], keep: string[]}} origin
   * @param {Value[]} values @param {number} seed
   */
  async #runProgram(run, origin, values, seed) {
    const { workspace, device, compiler } = this;
    run.check();
    const foreign = tensorsIn(values).find(({ store }) => store && store.device !== device);
    if (foreign)
      throw (
        foreign.store?.device.loss ?? new OnnxideError("input", "a fed tensor is on another device")
      );
    const crowded =
      compiler && workspace.installed.size > Math.max(MOST_SEGMENTS, 4 * this.path.length);
    if (crowded || this.#stale || this.#failures !== device.failures) await this.#flush();
    const key = programKey(origin.feeds, origin.outputs, origin.keep);
    const known = workspace.programs.get(key);
    if (known) return run.program(known, origin, values, seed);
    if (!compiler)
      throw new OnnxideError(
        "unsupported",
        "the saved plan does not cover this choice of inputs, outputs and kept outputs",
      );
    /** @type {import("../plan/format.js").Segment[]} */
    const candidates = [];
    try {
      return await run.program(candidates, origin, values, seed);
    } finally {
      if (candidates.length) workspace.programs.set(key, candidates);
    }
  }

  /** Drop all that can be made again. After a failed allocation or submit, any of it may be invalid. */
  async #flush() {
    const { workspace, device, compiler } = this;
    this.#stale = false;
    this.#failures = device.failures;
    if (compiler) workspace.forget();
    else workspace.renew();
    device.trim();
    await compiler?.forget([...workspace.replaced.keys()]);
  }

  #checkOpen() {
    if (this.closed) throw new OnnxideError("closed", "the session was closed");
  }

  #leave() {
    const { device } = this;
    this.routines.clear();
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

/** @param {Promise<unknown>} promise @param {AbortSignal} [signal] */
function unlessCancelled(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const cancel = () => reject(new OnnxideError("cancelled", "the call was cancelled"));
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", cancel));
  });
}

/** @param {Run} run @param {Value} value */
function onGpu(run, value) {
  return mapTensors([value], (tensor) =>
    tensor.bytes
      ? { type: tensor.type, dims: tensor.dims, store: run.workspace.upload(tensor.bytes) }
      : tensor,
  )[0];
}

/** @param {Value} value @returns {Value} */
function outline(value) {
  return mapTensors([value], ({ type, dims, literal }) => ({ type, dims, literal }))[0];
}
