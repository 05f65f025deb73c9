// Checks feeds against what the model declares, and converts JavaScript's tensors both ways.

import { OnnxideError } from "../../common/errors.js";
import { Proxyable, unproxied, workThroughProxies } from "../../common/proxies.js";
import {
  byteLength,
  countOf,
  elementType,
  mapTensors,
  release,
  toRowMajor,
} from "../../common/values.js";
import { sendTensor } from "../gpu/pictures/lazy.js";

/** @typedef {import("../plan/format.js").Declared} Declared */
/** @typedef {import("../../common/values.js").Tensor} Tensor */
/** @typedef {import("../../common/values.js").Value} Value */

const MAX_EXTENT = 2 ** 31 - 1;
const PAGE_BYTES = 4096;
const TypedArray = Object.getPrototypeOf(Uint8Array);

/** @param {string} message */
const invalid = (message) => new OnnxideError("input", message);
/** @param {string[]} names */
export const listed = (names) =>
  names
    .slice(0, 12)
    .map((name) => `'${name}'`)
    .join(", ") + (names.length > 12 ? ", ..." : "");

/**
 * The fed inputs' names and values, in the model's order.
 * @param {Declared[]} inputs @param {Map<string, Value>} feeds
 */
export function checkFeeds(inputs, feeds) {
  const fed = inputs.filter(({ name }) => feeds.has(name));
  if (fed.length < feeds.size) {
    const names = inputs.map(({ name }) => name);
    const unknown = [...feeds.keys()].filter((name) => !names.includes(name));
    const expected = inputs.filter((input) => !input.hasDefault).map(({ name }) => name);
    throw invalid(`the model has no input ${listed(unknown)}; its inputs are ${listed(expected)}`);
  }
  const missing = inputs.filter(
    (input) => !feeds.has(input.name) && !input.optional && !input.hasDefault,
  );
  if (missing.length)
    throw invalid(`the feeds lack the input ${listed(missing.map(({ name }) => name))}`);
  const values = fed.map((input) => checkFeed(input, feeds.get(input.name) ?? null));
  return { names: fed.map(({ name }) => name), values };
}

/** @param {string} option @param {unknown} names */
export function checkNames(option, names) {
  if (names == null) return null;
  if (!Array.isArray(names) || names.some((name) => typeof name !== "string"))
    throw invalid(`${option} must be a list of names`);
  return /** @type {string[]} */ ([...new Set(names)]);
}

/** @param {Declared} input @param {Value} value */
function checkFeed({ name, type, dims, sequence, optional }, value) {
  if (!value) {
    if (optional) return value;
    throw invalid(`input '${name}' is not optional, but no value came`);
  }
  if (type && Array.isArray(value) !== Boolean(sequence))
    throw invalid(
      `input '${name}' expects ${sequence ? "a sequence, but a tensor" : "a tensor, but a sequence"} came`,
    );
  for (const tensor of Array.isArray(value) ? value : [value]) {
    if (type && tensor.type !== type)
      throw invalid(`input '${name}' expects ${type}, but ${tensor.type} came`);
    if (tensor.dims.some((extent) => extent > MAX_EXTENT))
      throw new OnnxideError(
        "limit",
        `input '${name}' has shape [${tensor.dims.join(", ")}]; the longest axis is ${MAX_EXTENT}`,
      );
    // As in onnxruntime, an input that is declared as a scalar takes any shape.
    if (!dims?.length || sequence) continue;
    const rankDiffers = dims.length !== tensor.dims.length;
    if (
      rankDiffers ||
      dims.some((extent, axis) => typeof extent === "number" && extent !== tensor.dims[axis])
    ) {
      const rank = rankDiffers ? ` (rank ${tensor.dims.length}, not ${dims.length})` : "";
      throw invalid(
        `input '${name}' expects shape [${dims.join(", ")}], but [${tensor.dims.join(", ")}] came${rank}`,
      );
    }
  }
  return value;
}

const abandoned = new FinalizationRegistry((/** @type {Tensor} */ tensor) => release([tensor]));

/** An output that stays on the GPU. It never changes, and can be fed to a later run. */
export class GpuTensor extends Proxyable {
  /** @type {Tensor | null} */
  #tensor;

  /** @param {Tensor} tensor Its reference to the buffer passes to this object. */
  constructor(tensor) {
    super();
    this.#tensor = tensor;
    this.type = tensor.type;
    this.dims = Object.freeze([...tensor.dims]);
    abandoned.register(this, tensor, this);
  }

  /** @param {GpuTensor} kept */
  static unwrap(kept) {
    const tensor = unproxied(kept).#tensor;
    if (!tensor) throw new OnnxideError("closed", "the tensor was closed");
    return tensor;
  }

  /** Its elements, as a typed array. */
  async getData() {
    const { type, bytes } = await readTensor(GpuTensor.unwrap(this));
    return bytes && new (elementType(type).array)(/** @type {ArrayBuffer} */ (bytes.buffer));
  }

  /** @param {unknown} canvas @param {import("../../npm/tensors.js").DrawOptions} [options] */
  async draw(canvas, options) {
    return sendTensor("drawTensor", GpuTensor.unwrap(this), canvas, options);
  }

  /** @param {GPUBuffer} gpuBuffer */
  async copyTo(gpuBuffer) {
    return sendTensor("copyToBuffer", GpuTensor.unwrap(this), gpuBuffer);
  }

  close() {
    abandoned.unregister(this);
    release([this.#tensor]);
    this.#tensor = null;
  }
}
workThroughProxies(GpuTensor);

/** A host copy of a kept tensor. @param {Tensor} tensor @returns {Promise<Tensor>} */
export async function readTensor(tensor) {
  const { type, dims, store } = tensor;
  if (!store) return tensor;
  if (store.device.loss) throw store.device.loss;
  if (!byteLength(tensor)) return { type, dims, bytes: new Uint8Array() };
  const download = store.device.stream.download([{ store, bytes: byteLength(tensor) }]);
  store.device.stream.submit();
  try {
    await download.ready;
    return { type, dims, bytes: toRowMajor(tensor, download.views()[0]).slice() };
  } finally {
    download.close();
  }
}

/** A feed, whose bytes are still the caller's. @param {string} name @param {any} feed @returns {Value} */
export function fromPublic(name, feed) {
  if (feed === null || feed === undefined) return null;
  return Array.isArray(feed)
    ? Array.from(feed, (item) => tensorFrom(name, item ?? {}))
    : tensorFrom(name, feed);
}

/** @param {string} name @param {any} feed @returns {Tensor} */
function tensorFrom(name, feed) {
  if (feed instanceof GpuTensor) return GpuTensor.unwrap(feed);
  const { type, data } = feed;
  const dims = Array.from(feed.dims ?? [NaN], Number);
  if (data instanceof TypedArray && !ArrayBuffer.isView(data))
    throw invalid(`input '${name}' has its data inside a Proxy: give the typed array itself`);
  if (
    typeof type !== "string" ||
    !data ||
    !dims.every((extent) => Number.isInteger(extent) && extent >= 0)
  )
    throw invalid(`input '${name}' must be {type, dims, data}, with whole numbers as dims`);
  const tensor = { type, dims };
  const { bits, array } = elementType(type);
  const expected =
    bits < 8 ? byteLength(tensor) : countOf(tensor) * (type.startsWith("complex") ? 2 : 1);
  if (data.length !== expected)
    throw invalid(
      `input '${name}' has dims [${dims.join(", ")}], which need ${expected} items of data, but ${data.length} came`,
    );
  if (type === "string" && !Array.from(data).every((item) => typeof item === "string"))
    throw invalid(`input '${name}' is string, but its data holds something else`);
  if (type === "string" || type === "object") return { ...tensor, literal: Array.from(data) };
  const accepted = [
    array.name,
    type === "float16" && "Uint16Array",
    type === "uint8" && "Uint8ClampedArray",
  ];
  const view = Array.isArray(data) ? fromNumbers(name, type, data) : data;
  if (
    !ArrayBuffer.isView(view) ||
    !accepted.includes(/** @type {any} */ (view)[Symbol.toStringTag])
  )
    throw invalid(
      `input '${name}' is ${type}, so its data must be a ${array.name}, not a ${data.constructor?.name}`,
    );
  const buffer = /** @type {any} */ (view.buffer);
  let bytes = new Uint8Array(buffer, view.byteOffset, view.byteLength);
  if (buffer.resizable || buffer.growable) bytes = bytes.slice(); // WebGPU refuses those.
  return { ...tensor, bytes: type === "bool" ? bytes.map((byte) => +(byte !== 0)) : bytes };
}

/** @param {string} name @param {string} type @param {any[]} items */
function fromNumbers(name, type, items) {
  const array = /** @type {any} */ (elementType(type).array);
  const isFloat = array.name.startsWith("Float");
  if (type.includes("float") && !isFloat)
    throw invalid(`input '${name}' is ${type}: give its bits as a ${array.name}`);
  const hole = items.findIndex((item) => item === undefined);
  if (hole >= 0) throw invalid(`input '${name}' has no value at index ${hole} of its data`);
  /** @param {any} item */
  const isNumber = (item) =>
    typeof item === "number"
      ? isFloat || Number.isInteger(item)
      : ["bigint", "boolean"].includes(typeof item);
  const converted =
    items.every(isNumber) && array.from(items, array.name.startsWith("Big") ? BigInt : Number);
  /** A float may round, but not to infinity. @param {any} item @param {number} i */
  const survives = (item, i) =>
    isFloat
      ? Number.isFinite(converted[i]) || !Number.isFinite(Number(item))
      : BigInt(item) === BigInt(converted[i]) && (type !== "bool" || converted[i] < 2);
  if (!converted || !items.every(survives))
    throw invalid(`input '${name}' has values that ${type} cannot hold`);
  return converted;
}

/**
 * Results as users get them. Their memory is claimed now, while the GPU works: the first touch of
 * each page costs more than the copy. The function that this gives fills them.
 * @param {Value[]} expected
 */
export function expectPublic(expected) {
  /** @type {Uint8Array[]} */
  const targets = [];
  const results = mapTensors(expected, (tensor) => {
    const { type, dims, literal, store } = tensor;
    if (store) return tensor;
    if (literal) return { type, dims, data: literal };
    const target = new Uint8Array(byteLength(tensor));
    for (let i = 0; i < target.length; i += PAGE_BYTES) target[i] = 0;
    targets.push(target);
    return { type, dims, data: new (elementType(type).array)(target.buffer) };
  });
  return (/** @type {Uint8Array[]} */ fetched) => {
    targets.forEach((target, i) => target.set(fetched[i]));
    return mapTensors(results, (result) => {
      if (!("store" in result)) return result;
      result.store?.retain();
      return new GpuTensor(result);
    });
  };
}
