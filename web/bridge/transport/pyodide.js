// The executor for a Python in this thread, which imports this module. Runs read and fill Python's
// arrays in place, and text comes by its address.

import { byteLength, elementType, tensorsIn } from "../../common/values.js";
import * as bridge from "../bridge.js";
import * as marshal from "../marshal.js";
import { failure } from "../protocol.js";
import { announce, announceTo } from "./completions.js";
import { listenerOf } from "./exchange.js";
import { allInHeap, inHeap, textAt } from "./heap.js";

export { abort } from "../bridge.js";
export { anchorHeap, answer, attach, take } from "./exchange.js";

/** @type {import("../protocol.js").Listener} */
let listener;

/**
 * @param {Parameters<typeof listenerOf>[0]} receive
 * @param {import("./completions.js").Finish} finish
 */
export function connect(receive, finish) {
  bridge.connect((listener = listenerOf(receive)), reserve);
  announceTo(finish);
}

/** @param {string} method @param {number} address @param {number} length */
export function ask(method, address, length) {
  return bridge.ask(method, textAt(address, length));
}

/**
 * Begin a call on arrays in Python's memory.
 * @param {number} id @param {string} method @param {number} address @param {number} length
 * @param {...number} spans The `id` and length of each array.
 */
export function start(id, method, address, length, ...spans) {
  const views = allInHeap(spans);
  // A run takes its own snapshot at once.
  const blobs = method === "run" ? views : views.map((view) => view.slice());
  bridge.start(id, method, textAt(address, length), blobs);
}

/**
 * Begin a call on objects of JavaScript's own, such as a Blob.
 * @param {number} id @param {string} method @param {number} address @param {number} length
 * @param {...unknown} objects
 */
export function startWith(id, method, address, length, ...objects) {
  bridge.start(id, method, textAt(address, length), objects);
}

/** @param {number} device */
export const gpuDeviceOf = (device) => bridge.deviceById(device).gpu;

/** @type {import("../bridge.js").Reserve} */
function reserve(id, names, results, repeatable) {
  const awaited = tensorsIn(results).filter(({ store, literal }) => !store && !literal);
  // Python has to see packed bytes before it can make an array of them.
  if (awaited.some(({ type }) => elementType(type).bits < 8)) return null;
  const sizes = awaited.map(byteLength);
  /** The `id` of each array. @type {number[] | null} */
  const arrays = marshal.tentatively(() => {
    const message = { names, values: marshal.describeResults(results), sizes, repeatable };
    const answer = listener("reserve", id, JSON.stringify(message), []);
    return answer ? JSON.parse(/** @type {[string, unknown]} */ (answer)[0]) : null;
  });
  if (!arrays) return null;
  return (fetched) => {
    arrays.forEach((array, i) => inHeap(array, sizes[i]).set(fetched[i]));
    announce(id);
  };
}

/**
 * Begin a run like the one that had this `form`. Gives the handle of its first kept result, 0 if
 * it has none, or -1 if Python has to use `start`. Its success is announced.
 * @param {number} id @param {number} sessionId @param {number} form
 * @param {...number} items For each feed an array's `id` or minus a handle; for each result that
 *   comes to the host an array's `id`; then handles to release.
 */
export function repeatRun(id, sessionId, form, ...items) {
  const session = bridge.models.get(sessionId)?.session;
  const routine = session?.routines.get(form);
  if (!session || !routine) return -1;
  const { feeds, fetched } = routine;
  const used = feeds.length + fetched.length;
  if (items.length > used) marshal.releaseKept(items.slice(used));
  const inputs = [];
  for (let i = 0; i < feeds.length; i++) {
    const input = items[i] > 0 ? inHeap(items[i], feeds[i].length) : marshal.kept.get(-items[i]);
    if (!input) return -1;
    inputs.push(input);
  }
  let first = 0;
  const repeated = session.repeat(routine, inputs, (_, results) => {
    for (const result of /** @type {import("../../common/values.js").Tensor[]} */ (results)) {
      const handle = result.store ? marshal.keep(result) : 0;
      first ||= handle;
    }
    return (views) => {
      for (let i = 0; i < views.length; i++)
        inHeap(items[feeds.length + i], views[i].length).set(views[i]);
      announce(id);
    };
  });
  repeated?.catch((error) => listener("reply", id, failure(error), []));
  return repeated ? first : -1;
}
