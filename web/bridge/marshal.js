// Values as they cross the bridge: JSON, handles for kept tensors, and blobs for bytes.

import { OnnxideError } from "../common/errors.js";
import { gapsOf, mapTensors } from "../common/values.js";

/** @typedef {import("../common/values.js").Tensor} Tensor */
/** @typedef {import("../common/values.js").Value} Value */

/** Tensors that Python keeps on the GPU, by handle. @type {Map<number, Tensor>} */
export const kept = new Map();
let nextHandle = 1;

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
export function describe(value, blobs, { literals = true } = {}) {
  if (Array.isArray(value)) return value.map((item) => describe(item, blobs, { literals }));
  if (!value) return null;
  const { type, dims, order, bytes, store } = value;
  const literal = literals ? value.literal : undefined;
  if (store) return { type, dims, order };
  const blob = bytes && blobs ? blobs.push(bytes) - 1 : undefined;
  return { type, dims, literal, blob, gaps: gapsOf(value) || undefined };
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

/** What `describe` gives, unless that is null: then the handles that it made are released. @template T @param {() => T | null} describe */
export function tentatively(describe) {
  const first = nextHandle;
  const outcome = describe();
  if (outcome === null)
    releaseKept(Array.from({ length: nextHandle - first }, (_, i) => first + i));
  return outcome;
}
