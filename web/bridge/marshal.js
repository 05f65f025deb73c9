// Values as they cross the bridge: JSON, handles for kept tensors, and blobs for bytes.

import { OnnxideError } from "../common/errors.js";
import { byteLength, elementType, mapTensors, tensorsIn } from "../common/values.js";

/** @typedef {import("../common/values.js").Tensor} Tensor */
/** @typedef {import("../common/values.js").Value} Value */
/** @typedef {{getBuffer(type: string): {data: Uint8Array, release(): void}}} PythonBuffer */

/** Tensors that Python keeps on the GPU, by handle. @type {Map<number, Tensor>} */
export const kept = new Map();
let nextHandle = 1;
/** @type {PythonBuffer | undefined} */
let anchor;
let heapWords = new Uint32Array(0);
/** Where in a NumPy array object the address of its elements lies. */
let dataField = 0;

/**
 * @param {PythonBuffer} array A NumPy array, through which Python's memory is found.
 * @param {number} identity Its `id`.
 */
export function anchorHeap(array, identity) {
  anchor = array;
  const address = findHeap(array);
  // NumPy's C interface fixes the field's place for each build of Python.
  dataField = heapWords.indexOf(address, identity / 4) - identity / 4;
}

/** Gives the address of the buffer's bytes. @param {PythonBuffer} buffer */
function findHeap(buffer) {
  const held = buffer.getBuffer("u8");
  const { buffer: memory, byteOffset } = held.data;
  held.release();
  heapWords = new Uint32Array(/** @type {ArrayBuffer} */ (memory));
  return byteOffset;
}

/**
 * The elements of a contiguous NumPy array, valid until Python next runs. A proxy for each array
 * would cost more than the rest of a run.
 * @param {number} identity The array's `id`. @param {number} length In bytes.
 */
export function inHeap(identity, length) {
  // Growth detaches the old memory, which leaves it empty.
  if (!heapWords.length && anchor) findHeap(anchor);
  return new Uint8Array(heapWords.buffer, heapWords[identity / 4 + dataField], length);
}

/** Gives the tensor's new handle. Handles are consecutive. @param {Tensor} tensor */
export function keep(tensor) {
  tensor.store?.retain();
  kept.set(nextHandle, tensor);
  return nextHandle++;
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
    const handle = keep(tensor);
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
 * @param {(values: unknown[], sizes: number[]) => number[] | null} allocate Gives the `id` of each array.
 */
export function reserve(results, allocate) {
  const awaited = tensorsIn(results).filter(({ store, literal }) => !store && !literal);
  const packed = awaited.some(({ type }) => elementType(type).bits < 8);
  if (!anchor || packed) return null;
  const [sizes, first] = [awaited.map(byteLength), nextHandle];
  const arrays = allocate(describeResults(results), sizes);
  if (arrays)
    return (/** @type {Uint8Array[]} */ fetched) =>
      arrays.forEach((array, i) => inHeap(array, sizes[i]).set(fetched[i]));
  releaseKept(Array.from({ length: nextHandle - first }, (_, i) => first + i));
  return null;
}
