// Tells Python which runs have filled their results: all that ended together, in one call.

/** A proxy of a Python function. @typedef {((...ids: number[]) => void) & {callPromising(...ids: number[]): Promise<void>}} Finish */

const MOST_ARGUMENTS = 1024;
/** @type {(...ids: number[]) => unknown} */
let finish = () => {};
/** @type {number[]} */
const ended = [];

/**
 * Python resumes a waiting task inside this call, and that task may go on to block with JSPI.
 * @param {Finish} python
 */
export function announceTo(python) {
  finish = (...ids) => python.callPromising(...ids);
  python.callPromising().catch(() => (finish = python));
}

/** @param {number} id */
export function announce(id) {
  if (ended.push(id) === 1) Promise.resolve().then(flush);
}

function flush() {
  while (ended.length) finish(...ended.splice(0, MOST_ARGUMENTS));
}
