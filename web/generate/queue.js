// Runs whose kept results are used before the GPU has computed them.

import { retain } from "../common/values.js";
import { EXECUTOR } from "./names.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { Value } from "../common/values.js" */

/**
 * Resolves once the run is encoded. The caller releases `results`. `done` gives the bytes of those
 * that are not kept, or the run's error.
 * @param {Session} session @param {Map<string, Value>} feeds
 * @param {Parameters<Session["execute"]>[1]} options
 * @returns {Promise<{results: Value[], done: Promise<Uint8Array[]>}>}
 */
export function queueRun(session, feeds, options) {
  return new Promise((resolve, reject) => {
    /** @type {Promise<Uint8Array[]>} */
    const done = session.execute(feeds, options, (_names, results) => {
      retain(results);
      queueMicrotask(() => resolve({ results, done }));
      return (fetched) => fetched.map((bytes) => bytes.slice());
    });
    done.catch(reject);
  });
}

/** The executor's session behind one of `load` or `loadPlan`. @param {any} session @returns {Session | undefined} */
export const executorOf = (session) => session?.[EXECUTOR]?.();
