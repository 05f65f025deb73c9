// A device as JavaScript callers see it.

import { OnnxideError } from "../../common/errors.js";
import { Proxyable, workThroughProxies } from "../../common/proxies.js";
import { keepCopy } from "../gpu/pictures/buffers.js";
import { tensorFromImage } from "../gpu/pictures/lazy.js";
import { GpuTensor, fromPublic } from "./feeds.js";

/** @import * as api from "../../npm/tensors.js" */
/** @import { Device } from "../gpu/device.js" */

/** @type {WeakMap<Device, PublicDevice>} */
const wrappers = new WeakMap();

/** @param {Device} inner */
export function publicDevice(inner) {
  if (!wrappers.has(inner)) wrappers.set(inner, new PublicDevice(inner));
  return /** @type {PublicDevice} */ (wrappers.get(inner));
}

/** @implements {api.Device} */
export class PublicDevice extends Proxyable {
  #inner;

  /** @param {Device} inner */
  constructor(inner) {
    super();
    this.#inner = inner;
    this.gpuDevice = inner.gpu;
    this.info = /** @type {api.Device["info"]} */ ({ ...inner.info });
    this.limits = Object.freeze({ ...inner.limits });
    this.features = new Set(inner.features);
  }

  get lost() {
    return Boolean(this.#inner.loss);
  }

  memory() {
    const { bytes, pool, peakBytes } = this.#inner;
    return { live: bytes, idle: pool.idleBytes, peak: peakBytes };
  }

  /** @type {api.Device["fromImage"]} */
  async fromImage(source, options) {
    return /** @type {any} */ (new GpuTensor(await tensorFromImage(this.#inner, source, options)));
  }

  /** @type {api.Device["tensor"]} */
  tensor(described) {
    const { type, dims, data, gpuBuffer } = /** @type {any} */ (described ?? {});
    if (!data === !gpuBuffer)
      throw new OnnxideError("input", "a tensor needs a type, dims, and data or else a gpuBuffer");
    const given = data ? fromPublic("tensor", { type, dims, data }) : { type, dims };
    return /** @type {any} */ (
      new GpuTensor(keepCopy(this.#inner, /** @type {any} */ (given), gpuBuffer))
    );
  }

  destroy() {
    this.#inner.destroy();
  }
}
workThroughProxies(PublicDevice);
