// A session of onnxide's behind onnxruntime-common's `InferenceSession`.

import { env } from "onnxruntime-common";

import { EXPECTED } from "../bridge/head_start.js";
import { load } from "../onnxide.js";
import { canReadAtOnce } from "./blocking_read.js";
import { KeptTensor, UnaskedTensor, bufferOf, unreadIn } from "./kept.js";
import { fill, toFeed, toTensor } from "./tensors.js";

/** @import { InferenceSession, InferenceSessionHandler, Tensor } from "onnxruntime-common" */
/** @import { Tensor as HostTensor } from "../npm/onnxide.js" */
/** @import { GpuTensor, Session, Source, ValueInfo } from "../npm/onnxide.js" */

/** The device that we last put in `env`. Any other there is the page's own. @type {unknown} */
let published;

/** @param {string | Uint8Array} model @param {InferenceSession.SessionOptions} [options] */
export async function createHandler(model, options = {}) {
  const files = (options.externalData ?? []).map((file) => {
    const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
    return [path.replace(/^\.\//, ""), data];
  });
  const providers = /** @type {readonly {device?: unknown}[]} */ (options.executionProviders ?? []);
  const own =
    providers.find(({ device }) => device)?.device ??
    (env.webgpu.device === published ? undefined : await env.webgpu.device);
  const keeps = options.preferredOutputLocation ?? typeof OffscreenCanvas === "function";
  const expected = {
    sizes: options.freeDimensionOverrides ?? {},
    decoding: keeps && keeps !== "cpu" ? "kept" : "host",
  };
  const session = await load(model, {
    ...{ [EXPECTED]: expected },
    externalData: new Map(/** @type {[string, Source][]} */ (files)),
    ...(own && { device: /** @type {GPUDevice} */ (own) }),
  });
  if (!own) env.webgpu.device = published = /** @type {any} */ (session.device.gpuDevice);
  return new Handler(session, options);
}

/** @implements {InferenceSessionHandler} */
class Handler {
  #session;
  #inputs;
  /** The outputs that the caller wants on the GPU. */
  #asked;
  /** A decoder's cache, which stays there unasked until the caller is seen to read it. */
  #cache;
  /** Where a read could not be served, the cache stays only once it has been fed back unread. */
  #keepsCache;
  /** @type {Set<Promise<unknown>>} */
  #running = new Set();
  /** Under `enableGraphCapture`, each output has one buffer for all runs. @type {Map<string, GPUBuffer> | null} */
  #captured;

  /** @param {Session} session @param {InferenceSession.SessionOptions} options */
  constructor(session, options) {
    const { enableGraphCapture, preferredOutputLocation } = options;
    const preferred = preferredOutputLocation ?? (enableGraphCapture ? "gpu-buffer" : undefined);
    const sizes = options.freeDimensionOverrides ?? {};
    this.#captured = enableGraphCapture ? new Map() : null;
    this.#session = session;
    this.#inputs = new Map(session.inputs.map((info) => [info.name, info]));
    this.inputNames = session.inputs.map(({ name }) => name);
    this.outputNames = session.outputs.map(({ name }) => name);
    this.inputMetadata = session.inputs.map((info) => metadata(info, sizes));
    this.outputMetadata = session.outputs.map((info) => metadata(info, sizes));
    /** @param {string} name */
    const location = (name) => (typeof preferred === "string" ? preferred : preferred?.[name]);
    const inBrowser = typeof OffscreenCanvas === "function";
    const isDecoder = inBrowser && this.inputNames.some((name) => name.startsWith("past"));
    this.#asked = new Set(this.outputNames.filter((name) => location(name) === "gpu-buffer"));
    this.#cache = new Set(
      this.outputNames.filter((name) => isDecoder && name.startsWith("present") && !location(name)),
    );
    this.#keepsCache = this.#cache.size > 0 && canReadAtOnce(session.device);
    Object.seal(this); // Frameworks then leave it out of their reactive proxies.
  }

  /** @type {InferenceSessionHandler["run"]} */
  run(feeds, fetches) {
    const running = this.#run(feeds, fetches).finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  /** @param {Record<string, Tensor>} given @param {Record<string, Tensor | null>} fetches */
  async #run(given, fetches) {
    const session = this.#session;
    const { device } = session;
    const outputs = Object.keys(fetches);
    this.#keepsCache ||= Object.values(given).some(unreadIn);
    const keep = outputs.filter((name) =>
      fetches[name]
        ? fetches[name].location === "gpu-buffer"
        : this.#asked.has(name) || (this.#keepsCache && this.#cache.has(name)),
    );
    /** @type {GpuTensor[]} */
    const temporary = [];
    try {
      /** @type {import("../npm/onnxide.js").Feeds} */
      const feeds = {};
      for (const name of Object.keys(given)) {
        const feed = toFeed(given[name], this.#inputs.get(name), device, temporary);
        // Without an await in the usual case, the run has copied its feeds when `run` returns.
        feeds[name] = feed instanceof Promise ? await feed : feed;
      }
      // A kept cache refuses some feeds that onnxruntime takes, such as a padded batch of one.
      const results = await session.run(feeds, { outputs, keep }).catch((error) => {
        if (error.code !== "input" || !keep.length) throw error;
        return session.run(feeds, { outputs });
      });
      /** @type {Record<string, Tensor>} */
      const tensors = {};
      for (const name of outputs) {
        const [result, target] = [results[name], fetches[name]];
        if (Array.isArray(result) || !result)
          throw new Error(`the output '${name}' is not a tensor`);
        const isSpecial = this.#asked.has(name) || this.#cache.has(name);
        const tensor = target
          ? fill(target, result, name)
          : toTensor(result, isSpecial && ((each) => this.#wrap(name, each)));
        tensors[name] = tensor instanceof Promise ? await tensor : tensor;
      }
      return tensors;
    } finally {
      for (const tensor of temporary) tensor.close();
    }
  }

  /** @param {string} name @param {GpuTensor | HostTensor} result */
  #wrap(name, result) {
    const { device } = this.#session;
    if (!this.#asked.has(name))
      return new UnaskedTensor(result, device, () => void this.#cache.delete(name));
    const kept = "data" in result ? device.tensor(result) : result;
    this.#captured?.set(name, bufferOf(kept, device, this.#captured.get(name)));
    return new KeptTensor(kept, device, this.#captured?.get(name));
  }

  async dispose() {
    await Promise.allSettled(this.#running);
    this.#session.close();
    for (const buffer of this.#captured?.values() ?? []) buffer.destroy();
  }

  startProfiling() {}

  endProfiling() {}
}

/**
 * @param {ValueInfo} info @param {Readonly<Record<string, number>>} sizes
 * @returns {InferenceSession.ValueMetadata}
 */
function metadata({ name, type, dims, sequence }, sizes) {
  if (sequence || !type) return { name, isTensor: false };
  const shape = (dims ?? []).map((size) => (Object.hasOwn(sizes, size) ? sizes[size] : size));
  return { name, isTensor: true, type: /** @type {Tensor.Type} */ (type), shape };
}
