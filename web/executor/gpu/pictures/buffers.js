// Tensors from and to the page's own GPUBuffers. They hold the elements in row-major order.

import { OnnxideError } from "../../../common/errors.js";
import { byteLength, elementType } from "../../../common/values.js";
import { invalid, kitOf, stridesOf, wholeWords } from "./kit.js";

/** @import { Device } from "../device.js" */
/** @import { Tensor } from "../../../common/values.js" */
/** @typedef {{buffer: GPUBuffer, offset: number, length: number, done: number}} Page */

/** The largest tensor that `device.tensor` makes. */
const MOST_BYTES = 2 ** 32;
const ON_THE_GPU =
  /^(bool|u?int(2|4|8|16|32|64)|b?float16|float(32|64|[468]_e\w+)|complex(64|128))$/;

/**
 * A kept tensor with a copy of host bytes, or of what a buffer holds once its queued work is done.
 * @param {Device} device @param {Tensor} given @param {GPUBuffer} [gpuBuffer] In place of its bytes.
 * @returns {Tensor} The caller owns its store.
 */
export function keepCopy(device, { type, dims, bytes }, gpuBuffer) {
  if (device.loss) throw device.loss;
  if (!ON_THE_GPU.test(type)) throw invalid(`the GPU holds no tensor of type ${type}`);
  if (!Array.isArray(dims) || !dims.every((extent) => Number.isInteger(extent) && extent >= 0))
    throw invalid("dims must be a list of whole numbers");
  const length = byteLength({ type, dims });
  const outer = bytes ? [] : pagesOf(device, gpuBuffer, length, "COPY_SRC");
  if (length > MOST_BYTES)
    throw new OnnxideError("limit", `the tensor passes the limit of ${MOST_BYTES} bytes`);
  const store = device.pool.acquire(length);
  device.checked("validation", () => {
    if (bytes) device.stream.write(store, 0, bytes);
    else copy(device, outer, store.pieces(0, wholeWords(length)));
  });
  return { type, dims: [...dims], store };
}

/** Work that the page submits once this has ended sees the copy. @param {Tensor} tensor @param {GPUBuffer} gpuBuffer */
export async function copyToBuffer(tensor, gpuBuffer) {
  const store = /** @type {import("../pool.js").Store} */ (tensor.store);
  const { device } = store;
  if (device.loss) throw device.loss;
  const length = wholeWords(byteLength(tensor));
  const outer = pagesOf(device, gpuBuffer, length, "COPY_DST");
  let pages = store.pieces(0, length);
  const ordered = tensor.order && device.pool.acquire(length);
  if (ordered) {
    device.checked("validation", () => gather(device, tensor, pages, ordered.pieces(0, length)));
    pages = ordered.pieces(0, length);
  }
  // A scope of its own, so that a wrong buffer fails this call and no run.
  device.stream.submit();
  device.gpu.pushErrorScope("validation");
  copy(device, pages, outer);
  const refusal = device.gpu.popErrorScope().catch(() => null);
  ordered?.release();
  const error = await refusal;
  if (device.loss) throw device.loss;
  if (error) throw invalid(`gpuBuffer was destroyed, or is another device's: ${error.message}`);
}

/**
 * The start of a page's buffer, cut as a store is.
 * @param {Device} device @param {any} buffer @param {number} bytes @param {"COPY_SRC" | "COPY_DST"} usage
 * @returns {Page[]}
 */
function pagesOf({ pageBytes }, buffer, bytes, usage) {
  const size = wholeWords(bytes);
  if (typeof buffer?.mapAsync !== "function") throw invalid("gpuBuffer must be a GPUBuffer");
  if (buffer.size < size)
    throw invalid(`gpuBuffer has ${buffer.size} bytes, and the tensor needs ${size}`);
  if (!(buffer.usage & (GPUBufferUsage[usage] | GPUBufferUsage.STORAGE)))
    throw invalid(`gpuBuffer needs the usage ${usage} or STORAGE`);
  if (buffer.mapState !== "unmapped") throw invalid("gpuBuffer is mapped: unmap it first");
  return Array.from({ length: Math.ceil(size / pageBytes) }, (_, i) => {
    const done = i * pageBytes;
    return { buffer, offset: done, length: Math.min(size - done, pageBytes), done };
  });
}

/** @param {Device} device @param {Page[]} sources @param {Page[]} targets Cut alike. */
function copy(device, sources, targets) {
  for (const [i, from] of sources.entries()) {
    const to = targets[i];
    if (from.buffer.usage & GPUBufferUsage.COPY_SRC && to.buffer.usage & GPUBufferUsage.COPY_DST) {
      kitOf(device).submit((encoder) =>
        encoder.copyBufferToBuffer(from.buffer, from.offset, to.buffer, to.offset, to.length),
      );
    } else {
      const words = { type: "uint32", dims: [to.length / 4] };
      gather(device, words, [{ ...from, done: 0 }], [{ ...to, done: 0 }]);
    }
  }
}

/** @param {Device} device @param {Tensor} tensor @param {Page[]} sources @param {Page[]} targets */
function gather(device, tensor, sources, targets) {
  const { bits } = elementType(tensor.type);
  // The words of a wide element are one more axis.
  const words = Math.max(bits / 32, 1);
  const strides = stridesOf(tensor);
  const all = [...tensor.dims.map((extent, i) => [extent, strides[i] * words]), [words, 1]];
  const axes = all.filter(([extent]) => extent > 1).reverse();
  const count = axes.reduce((product, [extent]) => product * extent, 1);
  const rows = axes.flatMap((axis) => [...axis, 0, 0]);
  const job = Uint32Array.of(axes.length, Math.max(32 / bits, 1), count, 0, 0, 0, 0, 0, ...rows);
  for (const to of targets) {
    for (const from of sources) {
      job.set([from.done / 4, from.length / 4, to.done / 4, to.length / 4], 3);
      kitOf(device).dispatch("row_major", job, [from, to], to.length / 4);
    }
  }
}
