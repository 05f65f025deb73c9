// Reads a saved plan's file. docs/saved-plans.md describes it, and plan/file.py writes it.

import { OnnxideError } from "../common/errors.js";
import { peek } from "../loader/files.js";

/** @import { Declared, Segment } from "../executor/plan/format.js" */
/** @import { OpenFile } from "../loader/files.js" */

/**
 * @typedef {object} Needs What a device must have.
 * @property {Record<string, number>} limits
 * @property {string[]} features
 * @property {number} pageBytes Shaders count on buffers being split at this size.
 * @property {[least: number, most: number] | null} subgroupSizes
 */

/**
 * @typedef {object} Compiled The model, for one kind of adapter.
 * @property {{feeds: string[], outputs: string[], keep: string[], segments: Segment[]}[]} programs
 * @property {[id: number, length: number, offset?: number][]} data The constants whose bytes follow
 *   the description. One with no offset starts where the one before it ends.
 */

/**
 * @typedef {object} Common
 * @property {Declared[]} inputs
 * @property {Declared[]} outputs
 * @property {Record<string, any>} metadata
 * @property {Needs} device
 * @property {Digests} [digests] Version 1 has none.
 * @property {Compiled & {limits?: Needs["limits"]}} [software] For an adapter that runs on the CPU,
 *   or has only the limits of compatibility mode.
 */

/** @typedef {Common & Compiled} Description */

/** The start of each block's SHA-256, in hex. @typedef {{bytes: number, block: number, sha256: string[]}} Digests */

const MAGIC = "ONNXIDE\0";
const VERSION = 2;
const PREFIX_BYTES = 16;
const MAX_DESCRIPTION_BYTES = 1 << 28;

/**
 * @param {OpenFile} opened
 * @returns {Promise<{description: Description, dataStart: number, file: OpenFile}>} `file` is at
 *   its start again.
 */
export async function readDescription(opened) {
  /** @param {string} problem */
  const wrong = (problem) => new OnnxideError("load", `${opened.name} ${problem}`);
  const [prefix, rewound] = await peek(opened, PREFIX_BYTES);
  const text = String.fromCharCode(...prefix);
  if (!MAGIC.startsWith(text.slice(0, MAGIC.length)) || !text) throw wrong(whatElse(text));
  if (prefix.length < PREFIX_BYTES) throw wrong("is truncated");

  const numbers = new DataView(prefix.buffer);
  const [version, length] = [numbers.getUint32(8, true), numbers.getUint32(12, true)];
  if (version < 1 || version > VERSION) {
    const advice = version > VERSION ? "update onnxide" : "save the plan again";
    const versions = `has format version ${version}, and this onnxide reads up to version ${VERSION}`;
    throw new OnnxideError("unsupported", `${opened.name} ${versions}: ${advice}`);
  }
  if (length > MAX_DESCRIPTION_BYTES) throw wrong("is damaged");
  const dataStart = PREFIX_BYTES + length;
  const [head, file] = await peek(rewound, dataStart);
  if (head.length < dataStart) throw wrong("is truncated");
  try {
    const packed = new Blob([head.subarray(PREFIX_BYTES)]).stream();
    const description = await new Response(
      packed.pipeThrough(new DecompressionStream("gzip")),
    ).json();
    return { description, dataStart, file };
  } catch {
    throw wrong("is damaged: its description does not unpack");
  }
}

/**
 * Ranges that check the blocks up to `end` as they go by, and the promise of the last verdict.
 * @param {string} name @param {Digests} digests @param {number} dataStart @param {number} end
 */
export function checkedBlocks(name, { bytes, block, sha256 }, dataStart, end) {
  let verdict = Promise.resolve();
  /** @param {Uint8Array<ArrayBuffer>} content @param {number} index */
  const check = async (content, index) => {
    const digest = new DataView(await crypto.subtle.digest("SHA-256", content));
    if (digest.getBigUint64(0) === BigInt(`0x${sha256[index]}`)) return;
    const where = `the ${content.length} bytes from ${dataStart + index * block}`;
    throw new OnnxideError(
      "load",
      `${name} is damaged: ${where} are not the weights that were saved`,
    );
  };
  const ranges = sha256.slice(0, Math.ceil((end - dataStart) / block)).map((_, index) => {
    const length = Math.min(block, bytes - index * block);
    const open = () => {
      const content = new Uint8Array(length);
      let filled = 0;
      return async (/** @type {Uint8Array} */ piece) => {
        content.set(piece, filled);
        if ((filled += piece.length) < length) return;
        await verdict; // One block is hashed while the next arrives.
        (verdict = check(content, index)).catch(() => {});
      };
    };
    return { offset: dataStart + index * block, length, open };
  });
  return { ranges, verdict: () => verdict };
}

/** @param {string} start */
function whatElse(start) {
  if (!start) return "is empty";
  if (start.trimStart().startsWith("<")) return "is an HTML page, not a saved plan";
  if (start.startsWith("version https://")) return "is a Git LFS pointer, not a saved plan";
  if (!start.startsWith("\b")) return "is not a saved plan";
  return "looks like an ONNX model, not a saved plan: run `python -m onnxide export` on it";
}

/**
 * Every segment of a tree: those that follow, and the bodies of loops.
 * @param {Segment[]} candidates
 * @returns {Segment[]}
 */
export function allSegments(candidates) {
  return candidates.flatMap((segment) => [
    segment,
    ...allSegments(segment.next ?? []),
    ...allSegments(segment.requests?.flatMap(({ body }) => body ?? []) ?? []),
  ]);
}
