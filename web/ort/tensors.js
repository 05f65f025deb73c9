// onnxruntime's tensors to ours, and back. Feeds may come from another copy of onnxruntime-common,
// so nothing here asks for their class.

import { Tensor } from "onnxruntime-common";

import { countOf } from "../common/values.js";
import { bufferOf, readAtOnce } from "./blocking_read.js";

/** @import * as api from "../npm/onnxide.js" */

/** The types that onnxruntime-common lets be on the GPU. */
const GPU_TYPES = "float32 float16 int32 int64 uint32 uint8 bool uint4 int4".split(" ");

/** What stands behind each output that is on the GPU. @type {WeakMap<object, api.GpuTensor>} */
const keptBy = new WeakMap();

/**
 * @param {Tensor} tensor @param {api.ValueInfo | undefined} declared @param {api.Device} device
 * @param {api.GpuTensor[]} temporary Gains what has to be closed after the run.
 * @returns {api.Tensor | api.GpuTensor | Promise<api.Tensor>}
 */
export function toFeed(tensor, declared, device, temporary) {
  const { type } = tensor;
  // onnxruntime does not check the shape of what is declared a scalar.
  const dims = declared?.dims?.length === 0 && tensor.size === 1 ? [] : tensor.dims;
  if (tensor.location !== "gpu-buffer") return { type, dims, data: tensor.data };
  const kept = keptBy.get(tensor);
  if (!kept) {
    const gpuBuffer = /** @type {GPUBuffer} */ (tensor.gpuBuffer);
    temporary.push(/** @type {any} */ (device).tensor({ type, dims, gpuBuffer }));
    return temporary[temporary.length - 1];
  }
  // Callers reshape a tensor by writing to its `dims`.
  if (String(dims) === String(kept.dims)) return kept;
  return kept.getData().then((data) => ({ type, dims, data }));
}

/**
 * @param {api.Tensor | api.GpuTensor} result
 * @param {() => void} onRead Called if `data` is read while the tensor is on the GPU.
 * @returns {Promise<Tensor>}
 */
export async function toTensor(result, onRead) {
  if ("data" in result) return onHost(result, result.data);
  // Callers do not dispose of the empty stand-ins that a merged decoder gives.
  const isEmpty = !countOf({ dims: [...result.dims] });
  if (!isEmpty && GPU_TYPES.includes(result.type)) return onGpu(result, onRead);
  return onHost(result, await result.getData().finally(() => result.close()));
}

/** @param {api.Tensor | api.GpuTensor} result @param {any} data */
const onHost = ({ type, dims }, data) => new Tensor(/** @type {any} */ (type), data, [...dims]);

/** @param {api.GpuTensor} kept @param {() => void} onRead */
function onGpu(kept, onRead) {
  /** @type {GPUBuffer | undefined} */
  let copy;
  /** @type {any} */
  let data;
  const tensor = Tensor.fromGpuBuffer(/** @type {any} */ ({}), {
    dataType: /** @type {any} */ (kept.type),
    dims: [...kept.dims],
    download: async () => data ?? kept.getData(),
    dispose: () => (copy?.destroy(), kept.close()),
  });
  keptBy.set(tensor, kept);
  /** @param {string} name @param {() => unknown} get */
  const whileOnGpu = (name, get) =>
    Object.defineProperty(tensor, name, {
      get: () =>
        tensor.location === "gpu-buffer" ? get() : Reflect.get(Tensor.prototype, name, tensor),
    });
  whileOnGpu("gpuBuffer", () => (copy ??= bufferOf(kept)));
  whileOnGpu("data", () => (onRead(), (data ??= readAtOnce(kept))));
  return tensor;
}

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
    if (!("data" in result)) {
      await /** @type {any} */ (result).copyTo(target.gpuBuffer);
      keptBy.delete(target); // If it was an output of ours, its buffer now says what it holds.
    } else if (Array.isArray(target.data)) Object.assign(target.data, result.data);
    else /** @type {any} */ (target.data).set(result.data);
    return target;
  } finally {
    if ("close" in result) result.close();
  }
}
