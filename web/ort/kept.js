// Outputs that stay on the GPU, as onnxruntime's tensors. Their state is sealed, so that frameworks
// leave it out of their reactive proxies.

import { Tensor } from "onnxruntime-common";

import { byteLength } from "../common/values.js";
import { canReadAtOnce, readAtOnce } from "./blocking_read.js";

/** @import * as api from "../npm/onnxide.js" */

const Base = /** @type {new (given: object) => any} */ (Tensor);

/**
 * A buffer with the elements of `kept`, in ONNX's layout.
 * @param {api.GpuTensor} kept @param {api.Device} device @param {GPUBuffer} [old] Taken if it fits.
 */
export function bufferOf(kept, { gpuDevice }, old) {
  const size = Math.ceil(byteLength({ type: kept.type, dims: [...kept.dims] }) / 16) * 16;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const gpu = /** @type {GPUDevice} */ (gpuDevice);
  const buffer = old?.size === size ? old : gpu.createBuffer({ size, usage });
  kept.copyTo(buffer).catch(() => {}); // Only a lost device fails, and the next run says so.
  return buffer;
}

/** Once its buffer has been handed out, the page may write to that. */
class Contents {
  /** @type {GPUBuffer | undefined} */
  buffer;

  /** @param {api.GpuTensor} kept @param {api.Device} device @param {GPUBuffer} [shared] A copy that is another's to destroy. */
  constructor(kept, device, shared) {
    this.kept = kept;
    this.device = device;
    this.buffer = this.shared = shared;
    Object.seal(this);
  }

  download() {
    if (!this.buffer) return this.kept.getData();
    const { type, dims } = this.kept;
    const now = this.device.tensor({ type, dims, gpuBuffer: this.buffer });
    return now.getData().finally(() => now.close());
  }

  close() {
    if (!this.shared) this.buffer?.destroy();
    this.kept.close();
  }
}

/** One that the caller asked for there. */
export class KeptTensor extends Base {
  /** @param {api.GpuTensor} kept @param {api.Device} device @param {GPUBuffer} [shared] */
  constructor(kept, device, shared) {
    const contents = new Contents(kept, device, shared);
    super({
      location: "gpu-buffer",
      type: kept.type,
      dims: [...kept.dims],
      download: () => contents.download(),
      dispose: () => contents.close(),
    });
    this.contents = contents;
    if (shared) kept.close();
  }

  get gpuBuffer() {
    if (!this.disposer) return super.gpuBuffer;
    return (this.contents.buffer ??= bufferOf(this.contents.kept, this.contents.device));
  }
}

/**
 * One that the caller takes to be on the host, and may only feed back. Whatever looks at its elements
 * brings it there for good: they may be written to. Its enumerable properties are a host tensor's.
 */
export class UnaskedTensor extends Base {
  /** @param {api.GpuTensor | api.Tensor} result @param {api.Device} device @param {() => void} onRead */
  constructor(result, device, onRead) {
    super({ location: "gpu-buffer", type: result.type, dims: [...result.dims] });
    const [kept, data] = "data" in result ? [null, result.data] : [result, null];
    const contents = Object.seal({ kept, data, device, onRead, isRead: false });
    Object.defineProperty(this, "contents", { value: contents });
    Object.defineProperties(this, ELEMENTS);
    if (data) this.dataLocation = "cpu";
  }

  async getData() {
    const { contents } = this;
    if (this.location !== "gpu-buffer") return this.data;
    contents.onRead();
    const data = await contents.kept.getData();
    if (this.location === "gpu-buffer") this.data = data;
    return this.data ?? data;
  }

  /** @param {number[]} dims */
  reshape(dims) {
    return new Tensor(this.type, this.data, dims);
  }
}

/** A decoder's step makes dozens of tensors, so they share this. @type {PropertyDescriptor & ThisType<any>} */
const elements = {
  enumerable: true,
  get() {
    const { contents } = this;
    contents.isRead = true;
    contents.onRead();
    if (this.location !== "gpu-buffer") return contents.data;
    if (!canReadAtOnce(contents.device))
      throw new Error("this tensor is on the GPU, which this browser reads only with getData()");
    return (this.data = readAtOnce(contents.kept));
  },
  /** `dispose` comes here too. */
  set(data) {
    this.contents.kept?.close();
    this.contents.isRead = true;
    this.contents.data = data;
    this.dataLocation = "cpu";
  },
};
const ELEMENTS = { data: elements, cpuData: elements };

/** What can be fed in the place of `tensor`, without a copy. @param {unknown} tensor @returns {api.GpuTensor | null} */
export function keptIn(tensor) {
  const isOurs = tensor instanceof KeptTensor || tensor instanceof UnaskedTensor;
  return isOurs && !tensor.contents.buffer ? tensor.contents.kept : null;
}

/** The elements of a host tensor that nobody has looked at, without looking. @param {unknown} tensor */
export const unreadIn = (tensor) =>
  tensor instanceof UnaskedTensor && !tensor.contents.isRead ? tensor.contents.data : null;
