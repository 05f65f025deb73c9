// A session of onnxide's behind onnxruntime-common's `InferenceSession`.

import { env } from "onnxruntime-common";

import { load } from "../onnxide.js";
import { canReadAtOnce } from "./blocking_read.js";
import { fill, toFeed, toTensor } from "./tensors.js";

/** @import { InferenceSession, InferenceSessionHandler, Tensor } from "onnxruntime-common" */
/** @import { GpuTensor, Session, Source, ValueInfo } from "../npm/onnxide.js" */

/** The device that we last put in `env`. Any other there is the page's own. @type {unknown} */
let published;

/** @param {string | Uint8Array} model @param {InferenceSession.SessionOptions} [options] */
export async function createHandler(model, options = {}) {
  const files = (options.externalData ?? []).map((file) => {
    const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
    return [path.replace(/^\.\//, ""), data];
  });
  const own = env.webgpu.device === published ? undefined : await env.webgpu.device;
  const session = await load(model, {
    externalData: new Map(/** @type {[string, Source][]} */ (files)),
    ...(own && { device: /** @type {GPUDevice} */ (own) }),
  });
  if (!own) env.webgpu.device = published = /** @type {any} */ (session.device.gpuDevice);
  return new Handler(session, options);
}

/** @implements {InferenceSessionHandler} */
class Handler {
  #session;
  /** The outputs that the caller wants on the GPU. */
  #asked;
  /** A decoder's cache, which stays there unasked until the caller is seen to read it. */
  #cache;
  /** @type {Set<Promise<unknown>>} */
  #running = new Set();

  /** @param {Session} session @param {InferenceSession.SessionOptions} options */
  constructor(session, { preferredOutputLocation: preferred, freeDimensionOverrides = {} }) {
    this.#session = session;
    this.inputNames = session.inputs.map(({ name }) => name);
    this.outputNames = session.outputs.map(({ name }) => name);
    this.inputMetadata = session.inputs.map((info) => metadata(info, freeDimensionOverrides));
    this.outputMetadata = session.outputs.map((info) => metadata(info, freeDimensionOverrides));
    /** @param {string} name */
    const location = (name) => (typeof preferred === "string" ? preferred : preferred?.[name]);
    const isDecoder = canReadAtOnce() && this.inputNames.some((name) => name.startsWith("past"));
    this.#asked = new Set(this.outputNames.filter((name) => location(name) === "gpu-buffer"));
    this.#cache = new Set(
      this.outputNames.filter((name) => isDecoder && name.startsWith("present") && !location(name)),
    );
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
    const outputs = Object.keys(fetches);
    const keep = outputs.filter((name) =>
      fetches[name]
        ? fetches[name].location === "gpu-buffer"
        : this.#asked.has(name) || this.#cache.has(name),
    );
    /** @type {GpuTensor[]} */
    const temporary = [];
    try {
      /** @type {import("../npm/onnxide.js").Feeds} */
      const feeds = {};
      for (const name of Object.keys(given)) {
        const declared = session.inputs.find((info) => info.name === name);
        const feed = toFeed(given[name], declared, session.device, temporary);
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
        tensors[name] = target
          ? await fill(target, result, name)
          : await toTensor(result, () => this.#cache.delete(name));
      }
      return tensors;
    } finally {
      for (const tensor of temporary) tensor.close();
    }
  }

  async dispose() {
    await Promise.allSettled(this.#running);
    this.#session.close();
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
