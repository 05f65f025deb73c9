// Tensors as the executor passes them around, and their element types.

/** @typedef {import("../executor/gpu/pool.js").Store} Store */

/**
 * @typedef {object} Tensor
 * @property {string} type
 * @property {number[]} dims
 * @property {Store} [store] On the GPU. Whoever holds the tensor owns one reference to it.
 * @property {number[]} [order] The axes from outermost to innermost in `store`.
 * @property {Uint8Array} [bytes] On the host, packed as a buffer holds them.
 * @property {unknown[]} [literal] Strings, or maps.
 */
/** @typedef {Tensor | Tensor[] | null} Value */

/** @typedef {new (buffer: ArrayBuffer, offset?: number, length?: number) => ArrayBufferView & ArrayLike<number | bigint>} ArrayType */

/** @type {Record<string, [bits: number, array: ArrayType]>} */
const TYPES = {
  float32: [32, Float32Array],
  float64: [64, Float64Array],
  float16: [16, /** @type {any} */ (globalThis).Float16Array ?? Uint16Array],
  bfloat16: [16, Uint16Array],
  int8: [8, Int8Array],
  int16: [16, Int16Array],
  uint16: [16, Uint16Array],
  int32: [32, Int32Array],
  uint32: [32, Uint32Array],
  int64: [64, BigInt64Array],
  uint64: [64, BigUint64Array],
  complex64: [64, Float32Array],
  complex128: [128, Float64Array],
  int4: [4, Uint8Array],
  uint4: [4, Uint8Array],
  float4_e2m1fn: [4, Uint8Array],
  int2: [2, Uint8Array],
  uint2: [2, Uint8Array],
};

/** The bits that an element takes, and the typed array for its data. @param {string} type */
export function elementType(type) {
  const [bits, array] = Object.hasOwn(TYPES, type) ? TYPES[type] : [8, Uint8Array];
  return { bits, array: /** @type {ArrayType} */ (array) };
}

/** @param {{dims: number[]}} tensor */
export const countOf = ({ dims }) => dims.reduce((count, extent) => count * extent, 1);

/** @param {{type: string, dims: number[]}} tensor */
export const byteLength = (tensor) =>
  Math.ceil((countOf(tensor) * elementType(tensor.type).bits) / 8);

/** @param {Value[]} values */
export function tensorsIn(values) {
  /** @type {Tensor[]} */
  const tensors = [];
  // Every run comes here several times, and `flat` is slow.
  for (const value of values)
    if (Array.isArray(value)) for (const tensor of tensorsIn(value)) tensors.push(tensor);
    else if (value) tensors.push(value);
  return tensors;
}

/** @param {Value[]} values */
export function retain(values) {
  for (const tensor of tensorsIn(values)) tensor.store?.retain();
  return values;
}

/** @param {Value[]} values */
export function release(values) {
  for (const tensor of tensorsIn(values)) tensor.store?.release();
}

/**
 * The same structure with each tensor replaced.
 * @template A, B
 * @param {(A | A[] | null)[]} values
 * @param {(tensor: A) => B} convert
 * @returns {(B | B[] | null)[]}
 */
export function mapTensors(values, convert) {
  return values.map((value) =>
    Array.isArray(value) ? value.map((item) => convert(item)) : value && convert(value),
  );
}

/** The types and ranks that a segment is traced for. @param {any} value @returns {string} */
export function signature(value) {
  if (Array.isArray(value)) return `[${value.map(signature).join(" ")}]`;
  return value ? `${value.type}/${value.dims.length}/${value.order ?? ""}` : "-";
}

/** @param {Tensor} tensor A host tensor. */
function typed({ type, bytes = new Uint8Array() }) {
  return new (elementType(type).array)(/** @type {ArrayBuffer} */ (bytes.slice().buffer));
}

/** One element of a host tensor of integers, clamped to what a double holds. @param {Tensor} tensor @param {number} position */
export function itemOf(tensor, position) {
  const item = Number(typed(tensor)[position]);
  return Math.min(Math.max(item, Number.MIN_SAFE_INTEGER), Number.MAX_SAFE_INTEGER);
}

/** One 32-bit word of a host tensor. @param {Tensor} tensor @param {number} position */
export function wordOf({ bytes }, position) {
  let word = 0;
  for (let i = 3; i >= 0; i--) word = word * 256 + (bytes?.[position * 4 + i] ?? 0);
  return word;
}

/** 1 for a host matrix of int32 or int64 that is not all ones, as a padded mask is; else 0. @param {Tensor} tensor */
export function gapsOf({ type, dims, bytes, store }) {
  if (store || !bytes || dims.length !== 2 || (type !== "int32" && type !== "int64")) return 0;
  const within = type === "int32" ? 3 : 7;
  for (let i = 0; i < bytes.length; i++) if (bytes[i] !== (i & within ? 0 : 1)) return 1;
  return 0;
}

/** A host tensor of bool, int32 or int64. @param {string} type @param {number[]} dims @param {number[]} items @returns {Tensor} */
export function fromItems(type, dims, items) {
  const array =
    type === "int64"
      ? BigInt64Array.from(items, BigInt)
      : (type === "int32" ? Int32Array : Uint8Array).from(items);
  return { type, dims, bytes: new Uint8Array(array.buffer) };
}

/** Bytes that lie in `order`, put in row-major order. @param {Tensor} tensor @param {Uint8Array} bytes */
export function toRowMajor({ type, dims, order }, bytes) {
  if (!order) return bytes;
  const { bits } = elementType(type);
  const strides = Array(dims.length);
  order.reduceRight((step, axis) => (strides[axis] = step) * dims[axis], 1);
  // The innermost axes that are in place already move as one run.
  let [rank, run] = [dims.length, 1];
  while (rank && (strides[rank - 1] === run || dims[rank - 1] === 1)) run *= dims[--rank];
  const result = new Uint8Array(bytes.length);
  let written = 0;
  /** @param {number} axis @param {number} at */
  const visit = (axis, at) => {
    if (axis < rank) {
      for (let i = 0; i < dims[axis]; i++) visit(axis + 1, at + i * strides[axis]);
    } else if (bits >= 8) {
      result.set(bytes.subarray((at * bits) / 8, ((at + run) * bits) / 8), written / 8);
      written += run * bits;
    } else {
      for (let bit = at * bits; bit < (at + run) * bits; bit += bits, written += bits)
        result[written >> 3] |=
          ((bytes[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1)) << (written & 7);
    }
  };
  visit(0, 0);
  return result;
}
