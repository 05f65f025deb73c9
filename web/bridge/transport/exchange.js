// Messages to a Python in this thread, and its answers. runtime/transport/pyodide is the other end.

import { inHeap, textAt } from "./heap.js";

export { anchorHeap } from "./heap.js";

/** @import { Answer, Listener } from "../protocol.js" */

/** The blobs of the message that Python is taking. @type {Uint8Array[]} */
let lent = [];
/** @type {Answer | undefined} */
let given;

/**
 * @param {(kind: string, id: number, json: string, sizes: string) => void} receive Python's. It calls
 *   `take` for each blob, and then `answer` and `attach` if it has one.
 * @returns {Listener}
 */
export function listenerOf(receive) {
  return (kind, id, json, blobs) => {
    lent = blobs;
    try {
      receive(kind, id, json, blobs.map((blob) => blob.length).join(" "));
      return given;
    } finally {
      [lent, given] = [[], undefined];
    }
  };
}

/** Copy a blob into an array. @param {number} index @param {number} identity The array's `id`. */
export function take(index, identity) {
  inHeap(identity, lent[index].length).set(lent[index]);
}

/** Begin an answer with its JSON. @param {number} address @param {number} length */
export function answer(address, length) {
  given = [textAt(address, length), []];
}

/** Add a blob to the answer. @param {number} identity An array's `id`. @param {number} length */
export function attach(identity, length) {
  given?.[1].push(inHeap(identity, length).slice());
}
