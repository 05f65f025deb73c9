// What passes between JavaScript and Python, whichever transport carries it: JSON text, with bytes
// beside it as "blobs". An answer is `{"reply": ...}` or `{"error": {"code", "message"}}`.

import { OnnxideError } from "../common/errors.js";

/** @typedef {[json: string, blobs: Uint8Array[]]} Answer */

/**
 * Python's end; runtime/inbox.py lists the kinds of message. It is done with the blobs when it
 * returns, since they may be views of mapped memory. Those of its answer are the caller's own.
 * @typedef {(kind: string, id: number, json: string, blobs: Uint8Array[]) => Answer | void | Promise<Answer>} Listener
 */

/**
 * A Python that compiles. Once it is `dead` it answers nothing, and another has to be started.
 * @typedef {{send: Listener, dead?: boolean}} Peer
 */

/** @param {Answer | void} answer @returns {{reply: any, blobs: Uint8Array[]}} */
export function unpack(answer) {
  const [json, blobs] = /** @type {Answer} */ (answer);
  const { reply, error } = JSON.parse(json);
  if (error) throw new OnnxideError(error.code, error.message);
  return { reply, blobs };
}

/** @param {any} error */
export function failure(error) {
  const known = error instanceof OnnxideError;
  const code = known ? error.code : error instanceof RangeError ? "limit" : "internal";
  return JSON.stringify({
    error: { code, message: known ? error.message : String(error?.stack ?? error) },
  });
}
