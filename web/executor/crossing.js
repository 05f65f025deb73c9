// Values as they cross the bridge: JSON, handles for kept tensors, and blobs for bytes.

import { OnnxideError } from "./errors.js";
import { byteLength, elementType, mapTensors, tensorsIn } from "./values.js";

/** @typedef {import("./values.js").Tensor} Tensor */
/** @typedef {import("./values.js").Value} Value */
/** @typedef {{getBuffer(type: string): {data: Uint8Array, release(): void}}} PythonBuffer */

/** Tensors that Python keeps on the GPU, by handle. @type {Map<number, Tensor>} */
export const kept = new Map();
let nextHandle = 1;
/** @type {PythonBuffer | undefined} */
let anchor;
let memory = new ArrayBuffer(0);

/** @param {PythonBuffer} [buffer] Any of Python's buffers, through which its memory is found. */
export function anchorHeap(buffer) {
  [anchor, memory] = [buffer, new ArrayBuffer(0)];
}

/** Bytes in Python's memory, valid until Python next runs. @param {number} address @param {number} length */
export function inHeap(address, length) {
  // Growth detaches the old memory, which leaves it empty.
  if (!memory.byteLength && anchor) {
    const held = anchor.getBuffer("u8");
    memory = /** @type {ArrayBuffer} */ (held.data.buffer);
    held.release();
  }
  return new Uint8Array(memory, address, length);
}

/** @param {number} handle */
export function keptTensor(handle) {
  const found = kept.get(handle);
  if (!found) throw new OnnxideError("closed", "the tensor was closed");
  return found;
}

/** @param {number[]} handles */
export function releaseKept(handles) {
  for (const handle of handles) {
    kept.get(handle)?.store?.release();
    kept.delete(handle);
  }
}

/**
 * Values as JSON. Of a tensor on the GPU, only the shape.
 * @param {any} value @param {Uint8Array[] | null} blobs Collects the bytes, if they are wanted.
 * @returns {any}
 */
export function describe(value, blobs) {
  if (Array.isArray(value)) return value.map((item) => describe(item, blobs));
  if (!value) return null;
  const { type, dims, order, bytes, literal, store } = value;
  if (store) return { type, dims, order };
  return { type, dims, literal, blob: bytes && blobs ? blobs.push(bytes) - 1 : undefined };
}

/** @param {any} described @param {Uint8Array[]} blobs @returns {any} */
export function revive(described, blobs) {
  if (Array.isArray(described)) return described.map((item) => revive(item, blobs));
  if (typeof described === "number") return keptTensor(described);
  if (!described) return null;
  const { type, dims, blob, literal } = described;
  return { type, dims, literal, bytes: blobs[blob] };
}

/**
 * Results as JSON. A kept one becomes a handle, which stands alone if its type and shape are those
 * of the kept one before: a decoder has dozens of them for each token.
 * @param {Value[]} results
 */
export function describeResults(results) {
  let blobs = 0;
  /** @type {Tensor | null} */
  let previous = null;
  return mapTensors(results, (tensor) => {
    const { type, dims, literal, store } = tensor;
    if (!store) return literal ? { type, dims, literal } : { type, dims, blob: blobs++ };
    const handle = nextHandle++;
    store.retain();
    kept.set(handle, tensor);
    const alike = previous?.type === type && sameDims(previous.dims, dims);
    previous = tensor;
    return alike ? handle : { type, dims, handle };
  });
}

/** @param {number[]} a @param {number[]} b */
const sameDims = (a, b) => a.length === b.length && a.every((extent, i) => extent === b[i]);

/**
 * Have Python make its results while the GPU works, so that only a copy is left to do afterwards.
 * Gives the function that makes that copy, or null if Python has to see the bytes first.
 * @param {Value[]} results
 * @param {(values: unknown[], sizes: number[]) => number[] | null} allocate Gives their addresses.
 */
export function reserve(results, allocate) {
  const awaited = tensorsIn(results).filter(({ store, literal }) => !store && !literal);
  const packed = awaited.some(({ type }) => elementType(type).bits < 8);
  if (!anchor || !awaited.length || packed) return null;
  const [sizes, first] = [awaited.map(byteLength), nextHandle];
  const addresses = allocate(describeResults(results), sizes);
  if (addresses)
    return (/** @type {Uint8Array[]} */ fetched) =>
      addresses.forEach((address, i) => inHeap(address, sizes[i]).set(fetched[i]));
  releaseKept(Array.from({ length: nextHandle - first }, (_, i) => first + i));
  return null;
}
