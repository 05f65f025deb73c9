// A GPUDevice with its limits, memory accounts and errors.

import { OnnxideError } from "../../common/errors.js";
import { CORE, describeAdapter, findAdapter } from "./adapter.js";
import { SUBGROUP_MATRIX, findFragment } from "./matrices.js";
import { Pace } from "./pace.js";
import { Pipelines } from "./pipelines.js";
import { Pool } from "./pool.js";
import { Stream } from "./stream.js";

/** The limits that the compiler looks at, and the least that it can work with. */
const LEAST = {
  maxStorageBuffersPerShaderStage: 4,
  maxStorageBufferBindingSize: 1024,
  maxBufferSize: 1024,
  maxComputeWorkgroupStorageSize: 4096,
  maxComputeInvocationsPerWorkgroup: 64,
  maxComputeWorkgroupSizeX: 64,
  maxComputeWorkgroupsPerDimension: 1,
};
const FEATURES = ["shader-f16", "subgroups", "timestamp-query", SUBGROUP_MATRIX];
const LANGUAGE_FEATURES = ["packed_4x8_integer_dot_product"];

/** @typedef {{limits?: Record<string, number> | null, features?: string[] | null}} DeviceOptions */

/** @param {DeviceOptions} [options] */
export async function requestDevice({ limits, features } = {}) {
  const adapter = await findAdapter();
  const available = /** @type {Record<string, any>} */ (adapter.limits);
  for (const [name, value] of Object.entries(limits ?? {})) {
    if (typeof available[name] !== "number")
      throw new OnnxideError("input", `${name} is not a WebGPU limit`);
    const least = /** @type {Record<string, number>} */ (LEAST)[name] ?? 0;
    if (!Number.isInteger(value) || value < least)
      throw new OnnxideError(
        "input",
        `the limit ${name} must be a whole number of at least ${least}, not ${value}`,
      );
  }
  for (const name of features ?? [])
    if (!adapter.features.has(name) && !navigator.gpu.wgslLanguageFeatures?.has(name))
      throw new OnnxideError("unsupported", `this adapter does not have the feature ${name}`);
  const gpu = await deviceOf(adapter, { limits, features });
  const device = new Device(gpu, { limits, features });
  device.info.subgroupMatrix = await findFragment(adapter, gpu);
  // `gpu.lost` settles a moment late, and a run that began in between could not recover.
  gpu.destroy = () => void device.destroy();
  return device;
}

/** By default it has all of the adapter that onnxide can use. @param {GPUAdapter} adapter @param {DeviceOptions} [options] */
export async function deviceOf(adapter, { limits, features } = {}) {
  const available = /** @type {Record<string, any>} */ (adapter.limits);
  // WebGPU never goes below its defaults; the compiler keeps to the lower figure by itself.
  const requiredLimits = Object.fromEntries(
    Object.keys(LEAST).map((name) => [name, Math.min(available[name], limits?.[name] ?? Infinity)]),
  );
  const requiredFeatures = /** @type {GPUFeatureName[]} */ (
    [...(features ?? FEATURES), CORE].filter((name) => adapter.features.has(name))
  );
  try {
    return await adapter.requestDevice({ requiredLimits, requiredFeatures });
  } catch (error) {
    throw new OnnxideError(
      "device",
      `WebGPU refused a device: ${/** @type {Error} */ (error).message}`,
    );
  }
}

export class Device {
  /** @type {OnnxideError | null} */
  loss = null;
  counters = {
    dispatches: 0,
    pipelines: 0,
    readbacks: 0,
    readback_bytes: 0,
    submits: 0,
    buffers: 0,
    bind_groups: 0,
  };
  #bytes = 0;
  peakBytes = 0;
  sessions = 0;
  /** How many errors WebGPU has reported, and the latest. Sessions share submits, so all must know. */
  failures = 0;
  /** @type {OnnxideError | null} */
  failure = null;
  /** Errors that no download has reported yet. @type {Set<Promise<OnnxideError | null>>} */
  #checks = new Set();
  /** Called when it is lost. @type {Set<(error: OnnxideError) => void>} */
  watchers = new Set();
  /** The innermost open error scope. @type {GPUErrorFilter | null} */
  #scope = null;
  #destroyGpu;

  /** @param {GPUDevice} gpu @param {DeviceOptions} [options] */
  constructor(gpu, { limits, features } = {}) {
    this.gpu = gpu;
    this.#destroyGpu = gpu.destroy.bind(gpu);
    const granted = /** @type {Record<string, any>} */ (gpu.limits);
    /** @type {Record<string, number>} */
    this.limits = Object.fromEntries(
      Object.keys(LEAST).map((name) => [name, Math.min(granted[name], limits?.[name] ?? Infinity)]),
    );
    this.limits.maxComputeInvocationsPerWorkgroup = Math.min(
      this.limits.maxComputeInvocationsPerWorkgroup,
      this.limits.maxComputeWorkgroupSizeX,
    );
    this.features = [
      ...FEATURES.filter((name) => gpu.features.has(name)),
      ...LANGUAGE_FEATURES.filter((name) => navigator.gpu.wgslLanguageFeatures?.has(name)),
    ].filter((name) => features?.includes(name) ?? true);
    this.info = describeAdapter(gpu.adapterInfo);
    const largest = Math.min(
      this.limits.maxStorageBufferBindingSize,
      this.limits.maxBufferSize,
      2 ** 30,
    );
    this.pageBytes = 2 ** Math.floor(Math.log2(largest));
    this.pool = new Pool(this);
    this.pace = new Pace(gpu);
    this.stream = new Stream(this);
    this.pipelines = new Pipelines(this);
    gpu.lost.then(({ message }) => this.#lose(message));
  }

  /** The bytes of all its buffers. */
  get bytes() {
    return this.loss ? 0 : this.#bytes;
  }

  /** @param {string} reason */
  #lose(reason) {
    this.loss ??= new OnnxideError(
      "device-lost",
      `the GPU device was lost: ${reason || "it was destroyed"}`,
    );
    for (const watcher of this.watchers) watcher(this.loss);
    this.watchers.clear();
    this.pool.trim();
    return this.loss;
  }

  destroy() {
    this.#destroyGpu();
    this.#lose("");
  }

  /** Its owner has let go. If kept tensors still use it, the collector takes it with them. */
  abandon() {
    this.trim();
    if (!this.sessions && !this.bytes) this.destroy();
  }

  /**
   * `promise`, unless the device is lost or `signal` fires first.
   * @template T @param {Promise<T>} promise @param {AbortSignal} [signal] @returns {Promise<T>}
   */
  whileAlive(promise, signal) {
    return new Promise((resolve, reject) => {
      const cancel = () => reject(new OnnxideError("cancelled", "the call was cancelled"));
      if (this.loss) reject(this.loss);
      if (signal?.aborted) cancel();
      this.watchers.add(reject);
      signal?.addEventListener("abort", cancel);
      promise.then(resolve, reject).finally(() => {
        this.watchers.delete(reject);
        signal?.removeEventListener("abort", cancel);
      });
    });
  }

  /** Why a mapping failed. A loss may be announced a moment after it shows. @param {any} cause */
  async explain(cause) {
    await Promise.race([this.gpu.lost, new Promise((resolve) => setTimeout(resolve, 200))]);
    return (
      this.loss ??
      new OnnxideError("device", `a result could not be read: ${cause?.message ?? cause}`)
    );
  }

  /**
   * Make WebGPU calls whose errors the next download will raise. Scopes nest across the whole
   * device, so `action` must not await.
   * @template T @param {GPUErrorFilter} filter @param {() => T} action @param {() => void} [onError]
   */
  checked(filter, action, onError) {
    const outer = this.#scope;
    if (filter === outer && !onError) return action();
    this.gpu.pushErrorScope((this.#scope = filter));
    try {
      return action();
    } finally {
      this.#scope = outer;
      /** @param {GPUError | null} error */
      const convert = (error) => {
        if (!error) return (this.#checks.delete(check), null);
        onError?.();
        this.failures++;
        this.stream.forget();
        if (filter === "out-of-memory")
          this.failure = new OnnxideError("limit", `the GPU is out of memory: ${error.message}`);
        else this.failure = new OnnxideError("device", `WebGPU reported: ${error.message}`);
        return this.failure;
      };
      /** @type {Promise<OnnxideError | null>} */
      const check = this.gpu.popErrorScope().then(convert, () => convert(null));
      this.#checks.add(check);
    }
  }

  /** Whether `settled` has nothing to wait for, and nothing to report. */
  get isSettled() {
    return !this.#checks.size;
  }

  /** The first error of the calls so far. Later callers see it too, until it has arrived. */
  async settled() {
    const checks = [...this.#checks];
    const errors = await Promise.all(checks);
    for (const check of checks) this.#checks.delete(check);
    return errors.find(Boolean) ?? null;
  }

  /** @param {number} size @param {number} usage @param {() => void} [onFailure] */
  createBuffer(size, usage, onFailure) {
    this.counters.buffers++;
    this.peakBytes = Math.max(this.peakBytes, (this.#bytes += size));
    return this.checked("out-of-memory", () => this.gpu.createBuffer({ size, usage }), onFailure);
  }

  /** @param {GPUBuffer} buffer */
  destroyBuffer(buffer) {
    this.#bytes -= buffer.size;
    this.stream.afterSubmit(() => buffer.destroy());
  }

  /** Give back the buffers that are only waiting to be used again. */
  trim() {
    this.pool.trim();
    this.stream.trim();
    this.stream.submit();
    this.stream.forget();
  }
}
