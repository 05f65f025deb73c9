// `load`, and the session that it gives. A run goes straight to the executor, which asks the
// compiler only when it has no plan for the feeds.

import { defaultDevice, deviceById } from "../bridge/devices.js";
import { EXPECTED } from "../bridge/head_start.js";
import { Model } from "../bridge/model.js";
import { OnnxideError, throwIfCancelled } from "../common/errors.js";
import { Proxyable, workThroughProxies } from "../common/proxies.js";
import { profilePublic } from "../executor/run/averaging.js";
import { canReread, sourceOf } from "../loader/sources.js";
import { compilerHost } from "../python/hosts.js";
import { BUILD } from "../python/start.js";
import { deviceId, wrapDevice } from "./device.js";
import { EXECUTOR } from "../generate/names.js";

/** @import * as api from "../npm/onnxide.js" */

const OPTIONS = [
  ...["device", "cpuFallback", "externalData", "onProgress", "headers", "cache", "planCache"],
  ...["worker", "emulateF16", "splitK", "precision", "signal"],
];

/** @type {FinalizationRegistry<Model>} */
const abandoned = new FinalizationRegistry((model) => model.close());

/** @implements {api.Session} */
class Session extends Proxyable {
  #model;
  #inner;

  /** @param {Model} model */
  constructor(model) {
    super();
    const { metadata, operators } = /** @type {NonNullable<Model["summary"]>} */ (model.summary);
    this.#model = model;
    this.#inner = model.session;
    this.inputs = this.#inner.inputs.filter(({ hasDefault }) => !hasDefault).map(describe);
    this.outputs = this.#inner.outputs.map(describe);
    this.metadata = /** @type {api.Metadata} */ (camelCaseKeys(metadata));
    this.operators = Object.fromEntries(operators);
    abandoned.register(this, model, this);
  }

  [EXECUTOR]() {
    return this.#inner;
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
    const dispatches = await profilePublic(this.#inner, feeds, options).finally(() => this);
    return {
      dispatches,
      milliseconds: dispatches.reduce((sum, { milliseconds }) => sum + milliseconds, 0),
      chromeTrace: () => chromeTrace(dispatches),
    };
  }

  /** @type {api.Session["save"]} */
  async save({ portable = true, signal } = {}) {
    const saving = this.#model.save(Boolean(portable), signal).finally(() => this);
    return this.#inner.device.whileAlive(saving, signal);
  }

  placement() {
    return /** @type {any[]} */ (this.#model.placement());
  }

  /** @param {string} [node] */
  shaders(node) {
    return this.#model.shaders(node);
  }

  close() {
    abandoned.unregister(this);
    this.#model.close();
  }
}
workThroughProxies(Session);

/** @param {api.Profile["dispatches"]} dispatches */
function chromeTrace(dispatches) {
  const traceEvents = dispatches.map(({ kernel, nodes, start, milliseconds }) => ({
    ...{ name: kernel, ph: "X", ts: start * 1000, dur: milliseconds * 1000 },
    ...{ pid: 0, tid: 0, args: { nodes } },
  }));
  return JSON.stringify({ traceEvents, displayTimeUnit: "ms" });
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

/** @param {string} option @param {string[]} choices The default first. @param {unknown} [given] */
function oneOf(option, choices, given = choices[0]) {
  if (choices.some((choice) => choice === given)) return given;
  throw new OnnxideError("input", `${option} must be '${choices.join("' or '")}', not '${given}'`);
}

/** @param {api.LoadOptions} options */
function checkOptions(options) {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  const { onProgress, externalData, signal } = options;
  const problem =
    (unknown && `there is no option ${unknown}; there are ${OPTIONS.join(", ")}`) ||
    (onProgress != null && typeof onProgress !== "function" && "onProgress must be a function") ||
    (signal != null && !(signal instanceof AbortSignal) && "signal must be an AbortSignal") ||
    (typeof (externalData ?? {}) !== "object" &&
      "externalData must map each data file's name to its source");
  if (problem) throw new OnnxideError("input", problem);
}

/** @type {typeof api.load} */
export async function load(source, options) {
  checkOptions((options ??= {}));
  const { device, externalData, onProgress, headers, cache, worker, signal } = options;
  const { planCache = true, cpuFallback = true, emulateF16 = true } = options;
  const files = [
    ...(externalData instanceof Map ? externalData : Object.entries(externalData ?? {})),
  ];
  /** @type {import("../bridge/open.js").Loading} */
  const loading = {
    model: sourceOf(source, "", "the model"),
    data: new Map(
      files.map(([name, file]) => [
        name,
        sourceOf(file, "the data file", `the data file '${name}'`),
      ]),
    ),
    dataOption: (location) => `externalData: {${JSON.stringify(location)}: ...}`,
    options: {
      cpu_fallback: Boolean(cpuFallback),
      emulate_f16: Boolean(emulateF16),
      split_k: oneOf("splitK", ["two-pass", "atomic"], options.splitK),
      precision: oneOf("precision", ["model", "float32"], options.precision),
    },
    build: planCache ? BUILD : null,
    expected: /** @type {any} */ (options)[EXPECTED],
    onProgress: onProgress && ((loaded, total) => void onProgress(loaded, total)),
    ...compilerHost(worker),
    ...{ headers, cache, signal },
  };
  throwIfCancelled(signal);
  const model = new Model(device ? deviceById(deviceId(device)) : await defaultDevice());
  try {
    await model.load(
      loading,
      !device && [source, ...files.map(([, file]) => file)].every(canReread),
    );
    return new Session(model);
  } catch (error) {
    model.close();
    throw error;
  }
}
