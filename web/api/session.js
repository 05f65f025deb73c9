// `load`, and the session that it gives. Python reads and compiles the model; a run goes straight
// to the executor, which calls Python only when it has no plan for the feeds.

import { sessionById } from "../bridge/bridge.js";
import { OnnxideError } from "../common/errors.js";
import { ask, perform } from "./calls.js";
import { deviceId, wrapDevice } from "./device.js";

/** @import * as api from "../npm/onnxide.js" */

/** The options that are plain data, with their names in Python. @type {Record<string, string>} */
const PLAIN_OPTIONS = {
  cpuFallback: "cpu_fallback",
  cache: "cache",
  emulateF16: "emulate_f16",
  splitK: "split_k",
  precision: "precision",
};

const abandoned = new FinalizationRegistry((id) => ask("close", id));

/** @implements {api.Session} */
class Session {
  #id;
  #inner;

  /** @param {{id: number, metadata: any, operators: Record<string, number>}} loaded */
  constructor({ id, metadata, operators }) {
    this.#id = id;
    this.#inner = sessionById(id);
    this.inputs = this.#inner.inputs.filter(({ hasDefault }) => !hasDefault).map(describe);
    this.outputs = this.#inner.outputs.map(describe);
    this.metadata = /** @type {api.Metadata} */ (camelCaseKeys(metadata));
    this.operators = operators;
    abandoned.register(this, id, this);
  }

  get device() {
    return wrapDevice(this.#inner.device.gpu);
  }

  /** @type {api.Session["run"]} */
  run(feeds, options) {
    // The callback keeps this object, and so the weights, from being collected during the run.
    return /** @type {Promise<any>} */ (this.#inner.run(feeds, options)).finally(() => this);
  }

  /** @type {api.Session["profile"]} */
  async profile(feeds, options) {
    const dispatches = await this.#inner.profile(feeds, options).finally(() => this);
    return {
      dispatches,
      milliseconds: dispatches.reduce((sum, { milliseconds }) => sum + milliseconds, 0),
      chromeTrace: () => ask("chromeTrace", JSON.stringify(dispatches)),
    };
  }

  /** @type {api.Session["save"]} */
  async save({ portable = true, signal = new AbortController().signal } = {}) {
    let plan = new Uint8Array();
    const deliver = (/** @type {typeof plan} */ bytes) => void (plan = bytes);
    await perform("save", signal, this.#id, Boolean(portable), deliver).finally(() => this);
    return plan;
  }

  placement() {
    return ask("placement", this.#id);
  }

  /** @param {string} [node] */
  shaders(node) {
    return ask("shaders", this.#id, node ?? undefined);
  }

  close() {
    abandoned.unregister(this);
    ask("close", this.#id);
  }
}

/** @param {import("../executor/plan/format.js").Declared} declared */
function describe({ name, type, dims, sequence = false, optional = false }) {
  return /** @type {api.ValueInfo} */ ({ name, type, dims: dims && [...dims], sequence, optional });
}

/** @param {object} record */
function camelCaseKeys(record) {
  const rename = (/** @type {string} */ key) => key.replace(/_(.)/g, (_, c) => c.toUpperCase());
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [rename(key), value]));
}

/** @param {Record<string, unknown>} options */
function pythonOptions(options) {
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(PLAIN_OPTIONS, name));
  if (unknown) {
    const known = [...Object.keys(PLAIN_OPTIONS), "device", "externalData", "onProgress", "signal"];
    throw new OnnxideError("input", `there is no option ${unknown}; there are ${known.join(", ")}`);
  }
  const entries = Object.entries(options).map(([name, value]) => [PLAIN_OPTIONS[name], value]);
  return JSON.stringify(Object.fromEntries(entries));
}

/**
 * Pyodide refuses subclasses of typed arrays, such as Node's Buffer.
 * @param {api.Source} source
 */
function plainSource(source) {
  if (!ArrayBuffer.isView(source)) return source ?? undefined;
  return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
}

/** @type {typeof api.load} */
export async function load(model, options = {}) {
  const { device, externalData, onProgress, signal, ...plain } = options;
  if (onProgress != null && typeof onProgress !== "function") {
    throw new OnnxideError("input", "onProgress must be a function");
  }
  if (externalData != null && typeof externalData !== "object") {
    throw new OnnxideError("input", "externalData must map each data file's name to its source");
  }
  const given = externalData instanceof Map ? externalData : Object.entries(externalData ?? {});
  const files = [...given].map(([name, source]) => [name, plainSource(source)]);

  // An error from the callback ends the load, and comes out as it was thrown.
  const failure = new AbortController();
  /** @param {number} loaded @param {number} [total] */
  const report = (loaded, total) => {
    try {
      onProgress?.(loaded, total ?? null);
    } catch (error) {
      failure.abort(error);
    }
  };
  const stop = AbortSignal.any(signal ? [signal, failure.signal] : [failure.signal]);
  const id = device ? deviceId(device) : undefined;
  try {
    const args = [plainSource(model), pythonOptions(plain), id, files, report];
    return new Session(await perform("load", stop, ...args));
  } catch (error) {
    failure.signal.throwIfAborted();
    throw error;
  }
}
