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
 * @property {Compiled} [software] For an adapter that runs on the CPU.
 */

/** @typedef {Common & Compiled} Description */

const MAGIC = "ONNXIDE\0";
const VERSION = 1;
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
  if (version !== VERSION) {
    const advice = version > VERSION ? "update onnxide" : "save the plan again";
    const versions = `has format version ${version}, and this onnxide reads version ${VERSION}`;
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
