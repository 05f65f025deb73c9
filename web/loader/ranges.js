/** Send stretches of a file to the GPU or to memory, as the file goes by. */

import { takeBreak } from "../common/breaks.js";
import { OnnxideError } from "../common/errors.js";
import { count } from "./files.js";

/** @import { OpenFile } from "./files.js" */

/**
 * @typedef {object} Constants The GPU's side of a session's weights.
 * @property {(id: number, byteLength: number) => unknown} create
 * @property {(id: number, byteOffset: number, bytes: Uint8Array) => Promise<void>} write
 */

/** @typedef {(bytes: Uint8Array) => Promise<void> | void} Sink Takes a stretch, piece by piece. */

/** @typedef {{offset: number, length: number, open: () => Promise<Sink> | Sink}} Range */

const WRITE_BYTES = 2 << 20;

/**
 * Gather the network's small and ragged chunks into few aligned writes.
 * @param {Constants} constants
 * @param {number} id
 * @param {number} length
 * @returns {Promise<Sink>}
 */
export async function gpuSink(constants, id, length) {
  await constants.create(id, length);
  /** @type {Uint8Array | undefined} */
  let staged;
  let filled = 0;
  let written = 0;
  return async (bytes) => {
    while (bytes.length) {
      const size = Math.min(WRITE_BYTES, length - written);
      let piece = bytes.subarray(0, size - filled);
      bytes = bytes.subarray(piece.length);
      if (piece.length < size) {
        staged ??= new Uint8Array(size);
        staged.set(piece, filled);
        filled += piece.length;
        if (filled < size) return;
        piece = staged.subarray(0, size);
      }
      await constants.write(id, written, piece);
      written += size;
      filled = 0;
    }
  };
}

/**
 * Read `file` once, from front to back. Ranges may overlap and leave gaps.
 * @param {OpenFile} file
 * @param {Range[]} ranges None of them empty.
 * @param {AbortSignal} [signal]
 */
export async function readRanges(file, ranges, signal) {
  const needed = ranges.reduce((end, range) => Math.max(end, range.offset + range.length), 0);
  /** @param {number} size */
  const short = (size) =>
    new OnnxideError(
      "load",
      `${file.name} is ${size ? "truncated, or belongs to another model" : "empty"}: ` +
        `it is too short, with ${count(size)} bytes of the ${count(needed)} that are needed`,
    );
  if (file.exact && Number(file.size) < needed) throw short(Number(file.size));

  const waiting = [...ranges].sort((a, b) => b.offset - a.offset);
  /** @type {{range: Range, sink: Sink}[]} */
  let active = [];
  while (active.length || waiting.length) {
    signal?.throwIfAborted();
    const chunk = await file.next(active.length ? 0 : waiting[waiting.length - 1].offset);
    if (!chunk) throw short(file.position);
    const end = file.position;
    const start = end - chunk.length;
    while (waiting.length && waiting[waiting.length - 1].offset < end) {
      const range = /** @type {Range} */ (waiting.pop());
      active.push({ range, sink: await range.open() });
      await takeBreak();
    }
    for (const { range, sink } of active) {
      const from = range.offset - start;
      await sink(chunk.subarray(Math.max(from, 0), from + range.length));
      await takeBreak();
    }
    active = active.filter(({ range }) => range.offset + range.length > end);
  }
}
