/**
 * Walk an ONNX file's protobuf as it arrives. Large tensors go to the GPU; what is left is a small
 * model in which each of them has a number in place of its data.
 */

import { takeBreak } from "../common/breaks.js";
import { OnnxideError } from "../common/errors.js";
import { count } from "./files.js";
import { gpuSink } from "./ranges.js";

/** @import { OpenFile } from "./files.js" */
/** @import { Constants, Sink } from "./ranges.js" */

/** @typedef {"model" | "function" | "graph" | "node" | "attribute" | "constant" | "tensor"} Kind */

/**
 * @typedef {object} StripOptions
 * @property {number} threshold Data of more bytes than this goes to the GPU.
 * @property {number[]} types The element types that a file lays out as a GPU buffer does.
 * @property {number} maxTensorBytes
 * @property {number} maxGraphBytes
 * @property {AbortSignal} [signal]
 * @property {(outline: Outline) => Promise<unknown>} onOutline Called before the initializers.
 */

/**
 * @typedef {object} Outline
 * @property {Uint8Array} nodes The main graph so far. It is left out of the stripped model.
 * @property {Uint8Array} before The model's fields before the graph.
 * @property {() => Promise<Uint8Array | undefined>} after Those after it, if the file lets us jump there.
 * @property {number | undefined} afterLength Their length, if that is known.
 */

/** @type {Record<Kind, Record<number, Kind>>} The fields that may lead to a large tensor. */
const CHILDREN = {
  model: { 7: "graph", 25: "function" },
  function: { 7: "node" },
  graph: { 1: "node", 5: "tensor" },
  node: { 5: "attribute" },
  attribute: { 6: "graph", 11: "graph" },
  constant: { 5: "tensor" },
  tensor: {},
};
const [VARINT, FIXED64, DELIMITED, FIXED32] = [0, 1, 2, 5];
const [OP_TYPE, INITIALIZER, DATA_TYPE, RAW_DATA] = [4, 5, 2, 9];
/** @type {Record<number, number>} Packed `float_data` and `double_data` are raw data too. */
const PACKED_FIELD = { 1: 4, 11: 10 };
/** The field of `Tensor.weight_id` in onnx_io/messages.py. */
const WEIGHT_ID = 2000;

const MAX_DEPTH = 200;
const OUTLINE_WORTH_BYTES = 256 << 10;
const MAX_TAIL_BYTES = 4 << 20;
const LENGTH_BYTES = 5;

/**
 * @param {OpenFile} file
 * @param {Constants | null} constants Without them it jumps over the weights, so `file` must seek.
 * @param {StripOptions} options
 * @returns {Promise<{model: Uint8Array, weights: number[]}>} `weights`: their lengths, by id.
 */
export async function stripModel(file, constants, options) {
  const input = new Input(file, options.signal);
  const output = new Output(file.name, options.maxGraphBytes);
  /** @type {number[]} */
  const weights = [];
  let outlined = false;
  let graphAt = 0;

  /** @param {number} start @param {number} end The graph, in the output and in the file. */
  async function outline(start, end) {
    outlined = true;
    const afterLength = file.size === undefined || file.size < end ? undefined : file.size - end;
    const near = afterLength && afterLength <= MAX_TAIL_BYTES;
    const after = async () => (near ? file.tail(end) : undefined);
    const [before, nodes] = [output.slice(0, graphAt), output.slice(start)];
    output.length = start;
    await options.onOutline({ nodes, before, after, afterLength });
  }

  /** @param {number} length */
  async function sendWeight(length) {
    if (length > options.maxTensorBytes) {
      const limit = count(options.maxTensorBytes);
      throw new OnnxideError("limit", `${file.name} has a tensor over the limit of ${limit} bytes`);
    }
    const id = weights.push(length) - 1;
    if (constants) await input.pour(length, await gpuSink(constants, id, length));
    else input.skip(length);
    output.varint(WEIGHT_ID * 8 + VARINT);
    output.varint(id);
  }

  /** @param {Kind} kind @param {number} end @param {number} depth */
  async function walk(kind, end, depth) {
    if (depth > MAX_DEPTH) {
      throw new OnnxideError("limit", `${file.name} nests subgraphs deeper than the limit`);
    }
    const start = output.length;
    let dataType = 0;
    let isConstant = false;
    while (depth ? input.position < end : await input.more()) {
      await takeBreak();
      const at = input.position;
      const tag = await input.varint();
      const [field, wireType] = [Math.floor(tag / 8), tag % 8];
      if (!field || tag >= 2 ** 32 || ![VARINT, FIXED64, DELIMITED, FIXED32].includes(wireType)) {
        throw input.malformed(at);
      }
      if (wireType === VARINT) {
        output.varint(tag);
        // Copied byte for byte: a double cannot hold every 64-bit integer.
        const value = await input.varint(output);
        if (kind === "tensor" && field === DATA_TYPE) dataType = value;
        if (input.position > end) throw input.malformed(at);
        continue;
      }
      const length = wireType === DELIMITED ? await input.varint() : wireType === FIXED32 ? 4 : 8;
      const stop = input.position + length;
      if (stop > end) throw input.malformed(at);
      if (file.exact && stop > Number(file.size)) throw input.truncated(Number(file.size), stop);

      const inMainGraph = depth === 1 && kind === "graph";
      if (inMainGraph && field === INITIALIZER && !outlined && end - at > OUTLINE_WORTH_BYTES) {
        await outline(start, end);
      }
      const large = length > options.threshold;
      const isData = field === RAW_DATA || field === PACKED_FIELD[dataType];
      if (large && kind === "tensor" && isData && options.types.includes(dataType)) {
        await sendWeight(length);
        continue;
      }
      if (!depth) graphAt = output.length;
      output.varint(tag);
      const child = CHILDREN[kind][field];
      if (large && child) {
        const lengthAt = output.reserve(LENGTH_BYTES);
        await walk(isConstant ? "constant" : child, stop, depth + 1);
        output.patchLength(lengthAt);
        continue;
      }
      if (wireType === DELIMITED) output.varint(length);
      await input.pour(length, (bytes) => output.append(bytes));
      if (kind === "node" && field === OP_TYPE) {
        isConstant = new TextDecoder().decode(output.slice(output.length - length)) === "Constant";
      }
    }
  }

  await walk("model", Infinity, 0);
  return { model: output.slice(0), weights };
}

/** Reads across the boundaries between a file's chunks. */
class Input {
  /** @type {Uint8Array} */
  #chunk = new Uint8Array(0);
  #at = 0;
  position = 0;

  /** @param {OpenFile} file @param {AbortSignal} [signal] */
  constructor(file, signal) {
    this.file = file;
    this.signal = signal;
  }

  /** Whether any byte is left. */
  async more() {
    while (this.#at === this.#chunk.length) {
      this.signal?.throwIfAborted();
      const chunk = await this.file.next(this.position);
      if (!chunk) return false;
      this.#chunk = chunk;
      this.#at = 0;
    }
    return true;
  }

  /** @param {Output} [copy] */
  async varint(copy) {
    let value = 0;
    for (let shift = 0; shift < 70; shift += 7) {
      if (this.#at === this.#chunk.length && !(await this.more())) {
        throw this.truncated(this.position, this.position + 1);
      }
      const byte = this.#chunk[this.#at++];
      this.position++;
      copy?.byte(byte);
      value += (byte & 127) * 2 ** shift;
      if (byte < 128) return value;
    }
    throw this.malformed(this.position - 10);
  }

  /** @param {number} length @param {Sink} sink */
  async pour(length, sink) {
    const end = this.position + length;
    while (this.position < end) {
      if (!(await this.more())) throw this.truncated(this.position, end);
      const piece = this.#chunk.subarray(this.#at, this.#at + end - this.position);
      this.#at += piece.length;
      this.position += piece.length;
      await sink(piece);
      if (this.position < end) await takeBreak();
    }
  }

  /** @param {number} length */
  skip(length) {
    this.#at = Math.min(this.#at + length, this.#chunk.length);
    this.position += length;
  }

  /** @param {number} size @param {number} needed */
  truncated(size, needed) {
    const sizes = `it needs at least ${count(needed)} bytes and has ${count(size)}`;
    const { name } = this.file;
    return new OnnxideError("load", `${name} is truncated, or is not an ONNX model: ${sizes}`);
  }

  /** @param {number} at */
  malformed(at) {
    const where = `byte ${count(at)} does not begin a valid field`;
    const { name } = this.file;
    return new OnnxideError("load", `${name} is not an ONNX model, or is damaged: ${where}`);
  }
}

/** The stripped model, in a buffer that grows. */
class Output {
  #bytes = new Uint8Array(1 << 16);
  length = 0;

  /** @param {string} name @param {number} limit */
  constructor(name, limit) {
    this.name = name;
    this.limit = limit;
  }

  /** Add room for `size` bytes, and return where it starts. @param {number} size */
  reserve(size) {
    const at = this.length;
    this.length += size;
    if (this.length > this.limit) {
      const limit = `${count(this.limit)} bytes apart from its raw tensor data`;
      throw new OnnxideError("limit", `${this.name} passes the limit of ${limit}`);
    }
    if (this.length > this.#bytes.length) {
      const grown = new Uint8Array(Math.min(this.length * 2, this.limit));
      grown.set(this.#bytes);
      this.#bytes = grown;
    }
    return at;
  }

  /** @param {Uint8Array} bytes */
  append(bytes) {
    const at = this.reserve(bytes.length);
    this.#bytes.set(bytes, at);
  }

  /** @param {number} value */
  byte(value) {
    const at = this.reserve(1);
    this.#bytes[at] = value;
  }

  /** @param {number} value */
  varint(value) {
    for (; value > 127; value = Math.floor(value / 128)) this.byte((value % 128) + 128);
    this.byte(value);
  }

  /** Write the length of all that follows `at`, padded to the room reserved. @param {number} at */
  patchLength(at) {
    const length = this.length - at - LENGTH_BYTES;
    for (let index = 0; index < LENGTH_BYTES; index++) {
      const last = index === LENGTH_BYTES - 1;
      this.#bytes[at + index] = ((length >>> (7 * index)) & 127) | (last ? 0 : 128);
    }
  }

  /** @param {number} start @param {number} end */
  slice(start, end = this.length) {
    return this.#bytes.slice(start, end);
  }
}
