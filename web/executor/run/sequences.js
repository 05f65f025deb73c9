// Sequences that the executor holds, so that a plan does not depend on their length.
//
// To a plan, one is a tensor of the type "sequence" whose only extent is its length. Its `store`
// is a `Pile`, which is counted as a buffer is. ops/sequence.py asks for what is done to it.

import { OnnxideError } from "../../common/errors.js";
import { byteLength, countOf, elementType, itemOf, release, retain } from "../../common/values.js";

/** @import { Request } from "../plan/format.js" */
/** @import { Run } from "./run.js" */
/** @import { Tensor, Value } from "../../common/values.js" */

/** Sequences that are prefixes of one another share a pile, so appending copies nothing. */
class Pile {
  references = 0;

  /** @param {Tensor[]} items Their references pass to the pile. */
  constructor(items) {
    this.items = items;
  }

  retain() {
    this.references++;
    return this;
  }

  release() {
    if (--this.references === 0) release(this.items);
  }

  /** @returns {Tensor} */
  prefix(length = this.items.length) {
    return { type: "sequence", dims: [length], store: /** @type {any} */ (this.retain()) };
  }
}

/** @param {Value} value @returns {Pile | null} */
const pileOf = (value) =>
  value && !Array.isArray(value) && value.store instanceof Pile ? value.store : null;

/** `values` with each array as a held sequence. References pass on. @param {Value[]} values */
export const held = (values) =>
  values.map((value) => (Array.isArray(value) ? new Pile([...value]).prefix() : value));

/** `values` with each held sequence as an array. No reference is taken. @param {Value[]} values */
export const listed = (values) =>
  values.map(
    (value) => pileOf(value)?.items.slice(0, /** @type {Tensor} */ (value).dims[0]) ?? value,
  );

/**
 * Do what a segment asks of a held sequence. The result is the caller's to release.
 * @param {Run} run @param {Request} request @param {Value[]} values @returns {Promise<Value>}
 */
export async function act(run, { action, nodes = [] }, values) {
  const [sequence, position, item] = /** @type {Tensor[]} */ (values);
  const [pile, [length]] = [/** @type {Pile} */ (pileOf(sequence)), sequence.dims];
  /** @param {string} problem */
  const wrong = (problem) => new OnnxideError("model", `node '${nodes[0]}': ${problem}`);
  const at = position ? itemOf(/** @type {Tensor} */ ((await run.toHost([position]))[0]), 0) : 0;
  if (action === "at") return retain([pile.items[at]])[0];
  if (action === "erase" && at === length - 1) return pile.prefix(at);
  if (action === "insert" && length && pile.items[0].type !== item.type)
    throw wrong("a sequence holds tensors of one type");
  if (action === "insert" && at === length && length === pile.items.length) {
    retain([item]);
    return pile.prefix(pile.items.push(item));
  }
  const items = pile.items.slice(0, length);
  const [first] = items;
  if (action === "stack")
    return unlike(items, 0) ? null : concatenate(run, items, [length, ...first.dims]);
  if (action === "join") {
    const odd = unlike(items, 1);
    if (odd) throw wrong(`[${first.dims}] and [${odd.dims}] differ on another axis`);
    const rows = items.reduce((sum, { dims }) => sum + dims[0], 0);
    return concatenate(run, items, [rows, ...first.dims.slice(1)]);
  }
  if (action === "insert") items.splice(at, 0, item);
  if (action === "erase") items.splice(at, 1);
  retain(items);
  return action === "list" ? items : new Pile(items).prefix();
}

/** A tensor that differs from the first in type, or in shape from axis `from` on. @param {Tensor[]} tensors @param {number} from */
export function unlike(tensors, from) {
  /** @param {Tensor} tensor */
  const kind = ({ type, dims }) => `${type} ${dims.length} ${dims.slice(from)}`;
  const first = kind(tensors[0]);
  return tensors.find((tensor) => kind(tensor) !== first);
}

/**
 * The elements of `parts`, end to end, as one tensor.
 * @param {Run} run @param {Tensor[]} parts @param {number[]} dims @returns {Promise<Tensor>}
 */
export async function concatenate(run, parts, dims) {
  const { type, literal } = parts[0];
  if (literal) return { type, dims, literal: parts.flatMap((part) => part.literal) };
  /** @param {Tensor} part */
  const bitsOf = (part) => countOf(part) * elementType(type).bits;
  let at = 0;
  if (parts.every((part) => part.store && !part.order && bitsOf(part) % 32 === 0)) {
    const store = run.device.pool.acquire(byteLength({ type, dims }));
    for (const part of parts) {
      if (part.store) run.device.stream.copy(part.store, store, at, byteLength(part));
      at += byteLength(part);
    }
    return { type, dims, store };
  }
  // The GPU copies whole words only.
  const bytes = new Uint8Array(byteLength({ type, dims }));
  for (const part of /** @type {Tensor[]} */ (await run.toHost(parts))) {
    const [source, bits] = [/** @type {Uint8Array} */ (part.bytes), bitsOf(part)];
    if (bits % 8 === 0 && at % 8 === 0) bytes.set(source, at / 8);
    else
      for (let bit = 0, to = at; bit < bits; bit++, to++)
        bytes[to >> 3] |= ((source[bit >> 3] >> (bit & 7)) & 1) << (to & 7);
    at += bits;
  }
  return { type, dims, bytes };
}
