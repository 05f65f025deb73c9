// Loops: the executor runs the body's program again and again, with its values on the GPU.

import { OnnxideError } from "../../common/errors.js";
import {
  byteLength,
  countOf,
  elementType,
  fromItems,
  itemOf,
  release,
  retain,
} from "../../common/values.js";

/** @typedef {import("../../common/values.js").Tensor} Tensor */
/** @typedef {import("../../common/values.js").Value} Value */

/** A loop that never reads back still waits this often, so that it can be cancelled. */
const ITERATIONS_IN_FLIGHT = 64;

/**
 * The low 32 bits mix the run's seed with the iteration. The 21 above follow the iterations alone,
 * for nodes that bring a seed of their own.
 * @param {number} seed @param {number} iteration
 */
function iterationSeed(seed, iteration) {
  const mixed = Math.imul(seed ^ 0x9e3779b9, 0x85ebca6b) + Math.imul(iteration + 1, 0xc2b2ae35);
  const position = (Math.floor(seed / 2 ** 32) * 1021 + iteration + 1) % 2 ** 21;
  return position * 2 ** 32 + (mixed >>> 0);
}

/**
 * @param {import("./run.js").Run} run @param {import("../plan/format.js").Request} request
 * @param {object} origin @param {Value[]} values @param {number} seed
 * @returns {Promise<Value[]>} The final carried values, then the stacked scan outputs.
 */
export async function repeat(run, request, origin, values, seed) {
  const { carried: carriedCount = 0, scans: scanCount = 0 } = request;
  const [trips, condition] = /** @type {(Tensor | null)[]} */ (
    await run.toHost(values.slice(0, 2))
  );
  const invariant = values.slice(2 + carriedCount);
  let carried = retain(values.slice(2, 2 + carriedCount));
  /** @type {Tensor[][]} */
  const scans = Array.from({ length: scanCount }, () => []);
  try {
    let going = !condition || itemOf(condition, 0) !== 0;
    for (let i = 0, end = trips ? itemOf(trips, 0) : Infinity; going && i < end; i++) {
      const inputs = [fromItems("int64", [], [i]), ...carried, ...invariant];
      const bodySeed = iterationSeed(seed, i);
      const [next, ...results] = await run.program((request.body ??= []), origin, inputs, bodySeed);
      release(carried);
      carried = results.splice(0, carriedCount);
      results.forEach((slice, k) => scans[k].push(/** @type {Tensor} */ (slice)));
      try {
        const [read] = await run.toHost(
          condition ? [next] : [],
          (i + 1) % ITERATIONS_IN_FLIGHT === 0,
        );
        going = !read || itemOf(/** @type {Tensor} */ (read), 0) !== 0;
      } finally {
        release([next]);
      }
    }
    const results = retain([...carried]);
    try {
      for (const slices of scans) results.push(await stack(run, slices));
    } catch (error) {
      release(results);
      throw error;
    }
    return results;
  } finally {
    release([...carried, ...scans]);
  }
}

/** @param {import("./run.js").Run} run @param {Tensor[]} slices @returns {Promise<Tensor | null>} */
async function stack(run, slices) {
  if (!slices.length) return null;
  const [first] = slices;
  const odd = slices.find(
    (slice) =>
      Array.isArray(slice) || `${slice.type}${slice.dims}` !== `${first.type}${first.dims}`,
  );
  if (odd)
    throw new OnnxideError(
      "model",
      `a loop's scan output changed from [${first.dims}] to [${odd.dims}]`,
    );
  const [type, dims, each] = [first.type, [slices.length, ...first.dims], byteLength(first)];
  if (first.literal) return { type, dims, literal: slices.flatMap((slice) => slice.literal) };
  const bits = countOf(first) * elementType(type).bits;
  if (bits % 32 === 0 && slices.every((slice) => slice.store && !slice.order)) {
    const store = run.device.pool.acquire(each * slices.length);
    slices.forEach(
      (slice, i) => slice.store && run.device.stream.copy(slice.store, store, i * each, each),
    );
    return { type, dims, store };
  }
  // The GPU copies whole words only.
  const bytes = new Uint8Array(byteLength({ type, dims }) + 1);
  (await run.toHost(slices)).forEach((slice, i) => {
    const source = /** @type {Uint8Array} */ (/** @type {Tensor} */ (slice).bytes);
    if (bits % 8 === 0) return bytes.set(source, i * each);
    for (let bit = 0, at = i * bits; bit < bits; bit++, at++)
      bytes[at >> 3] |= ((source[bit >> 3] >> (bit & 7)) & 1) << (at & 7);
  });
  return { type, dims, bytes: bytes.subarray(0, -1) };
}
