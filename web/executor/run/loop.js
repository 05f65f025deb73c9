// Loops and branches: the executor runs the body's program, with its values on the GPU.

import { OnnxideError } from "../../common/errors.js";
import { fromItems, itemOf, release, retain } from "../../common/values.js";
import { concatenate, held, unlike } from "./sequences.js";

/** @typedef {import("../../common/values.js").Tensor} Tensor */
/** @typedef {import("../../common/values.js").Value} Value */
/** Its results are the caller's to release. @typedef {(inputs: Value[], seed: number) => Promise<Value[]>} Body */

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
 * @param {Body} body @param {Value[]} values @param {number} seed
 * @returns {Promise<Value[]>} The final carried values, then the stacked scan outputs.
 */
export async function repeat(run, request, body, values, seed) {
  const { carried: carriedCount = 0, scans: scanCount = 0 } = request;
  const [trips, condition] = /** @type {(Tensor | null)[]} */ (
    await run.toHost(values.slice(0, 2))
  );
  const hold = request.holds ? held : (/** @type {Value[]} */ same) => same;
  const invariant = hold(retain(values.slice(2 + carriedCount)));
  let carried = hold(retain(values.slice(2, 2 + carriedCount)));
  /** @type {Tensor[][]} */
  const scans = Array.from({ length: scanCount }, () => []);
  try {
    let going = !condition || itemOf(condition, 0) !== 0;
    for (let i = 0, end = trips ? itemOf(trips, 0) : Infinity; going && i < end; i++) {
      const inputs = [fromItems("int64", [], [i]), ...carried, ...invariant];
      const [next, ...results] = await body(inputs, iterationSeed(seed, i));
      release(carried);
      carried = hold(results.splice(0, carriedCount));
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
    release([...carried, ...invariant, ...scans]);
  }
}

/** @param {import("./run.js").Run} run @param {Tensor[]} slices @returns {Promise<Tensor | null>} */
async function stack(run, slices) {
  if (!slices.length) return null;
  const [first] = slices;
  const odd = unlike(slices, 0);
  if (odd)
    throw new OnnxideError(
      "model",
      `a loop's scan output changed from [${first.dims}] to [${odd.dims}]`,
    );
  return concatenate(run, slices, [slices.length, ...first.dims]);
}

/** @param {Body} body @param {Value} condition On the host. @param {Value[]} values @param {number} seed */
export async function branch(body, condition, values, seed) {
  return held(await body([condition, ...values.slice(1)], seed));
}
