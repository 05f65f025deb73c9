// onnxruntime's tensors to ours, and back. Feeds may come from another copy of onnxruntime-common,
// so nothing here asks that they be of our `Tensor`.

import * as common from "onnxruntime-common";

import { countOf } from "../common/values.js";
import { keptIn, unreadIn } from "./kept.js";

/** @import * as api from "../npm/onnxide.js" */

/** The types that onnxruntime-common lets be on the GPU. */
const GPU_TYPES = "float32 float16 int32 int64 uint32 uint8 bool uint4 int4".split(" ");

/** @typedef {common.Tensor} Tensor */

/** @type {PropertyDescriptor & ThisType<any>} */
const DATA = {
  enumerable: true,
  get() {
    return this.cpuData;
  },
  set(data) {
    this.cpuData = data;
  },
};

/**
 * In onnxruntime-web 1.14, `data` was a tensor's own property, and libraries of that time copy it so.
 * @type {typeof common.Tensor}
 */
export const Tensor = new Proxy(common.Tensor, {
  construct(...given) {
    const tensor = Reflect.construct(...given);
    const isPlain = tensor.location === "cpu" && given[2] === Tensor;
    return isPlain ? Object.defineProperty(tensor, "data", DATA) : tensor;
  },
});
common.Tensor.prototype.constructor = Tensor;

/**
 * @param {Tensor} tensor @param {api.ValueInfo | undefined} declared @param {api.Device} device
 * @param {api.GpuTensor[]} temporary Gains what has to be closed after the run.
 * @returns {api.Tensor | api.GpuTensor | Promise<api.Tensor>}
 */
export function toFeed(tensor, declared, device, temporary) {
  const { type } = tensor;
  // onnxruntime does not check the shape of what is declared a scalar.
  const dims = declared?.dims?.length === 0 && tensor.size === 1 ? [] : tensor.dims;
  if (tensor.location !== "gpu-buffer") {
    // Nor does it mind more data than `dims` ask for, as when a caller has shortened those.
    const data = unreadIn(tensor) ?? tensor.data;
    const count = countOf({ dims: [...dims] });
    const isLonger = data?.length > count && !Array.isArray(data);
    return { type, dims, data: isLonger ? data.subarray(0, count) : data };
  }
  const kept = keptIn(tensor);
  if (!kept) {
    const gpuBuffer = /** @type {GPUBuffer} */ (tensor.gpuBuffer);
    temporary.push(/** @type {any} */ (device).tensor({ type, dims, gpuBuffer }));
    return temporary[temporary.length - 1];
  }
  // Callers reshape a tensor by writing to its `dims`.
  if (dims.length === kept.dims.length && dims.every((n, i) => n === kept.dims[i])) return kept;
  return kept.getData().then((data) => ({ type, dims, data }));
}

/**
 * @param {api.Tensor | api.GpuTensor} result
 * @param {false | ((result: api.Tensor | api.GpuTensor) => any)} wrap For one that belongs on the GPU.
 * @returns {Tensor | Promise<Tensor>}
 */
export function toTensor(result, wrap) {
  // Callers do not dispose of the empty stand-ins that a merged decoder gives.
  if (wrap && !result.dims.includes(0) && GPU_TYPES.includes(result.type)) return wrap(result);
  if ("data" in result) return onHost(result, result.data);
  const reading = result.getData().finally(() => result.close());
  return reading.then((data) => onHost(result, data));
}

/** @param {api.Tensor | api.GpuTensor} result @param {any} data */
const onHost = ({ type, dims }, data) => new Tensor(/** @type {any} */ (type), data, [...dims]);

/**
 * Put a result into the tensor that the caller allocated for it.
 * @param {Tensor} target @param {api.Tensor | api.GpuTensor} result @param {string} name
 */
export async function fill(target, result, name) {
  try {
    if (target.type !== result.type || target.size !== countOf({ dims: [...result.dims] }))
      throw new Error(
        `the output '${name}' is ${result.type}[${result.dims}], ` +
          `but its tensor is ${target.type}[${target.dims}]`,
      );
    if (!("data" in result)) await result.copyTo(/** @type {GPUBuffer} */ (target.gpuBuffer));
    else if (Array.isArray(target.data)) Object.assign(target.data, result.data);
    else /** @type {any} */ (target.data).set(result.data);
    return target;
  } finally {
    if ("close" in result) result.close();
  }
}
