// Runs whose kept results are used before the GPU has computed them.

import { throwIfCancelled } from "../common/errors.js";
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
export function queueRun(session, feeds, { signal, ...options }) {
  throwIfCancelled(signal);
  // Once it is encoded it is left to end, so that `done` says when its buffers are free. The
  // timer fires only if the run has something to wait for before that.
  const early = signal && new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  const cancel = () => (timer = setTimeout(() => early?.abort()));
  signal?.addEventListener("abort", cancel);
  return new Promise((resolve, reject) => {
    const unlink = () => (clearTimeout(timer), signal?.removeEventListener("abort", cancel));
    /** @type {Promise<Uint8Array[]>} */
    const done = session.execute(
      feeds,
      { ...options, signal: early?.signal },
      (_names, results) => {
        unlink();
        retain(results);
        queueMicrotask(() => resolve({ results, done }));
        return (fetched) => fetched.map((bytes) => bytes.slice());
      },
    );
    done.catch((error) => (unlink(), reject(error)));
  });
}

/** The executor's session behind one of `load` or `loadPlan`. @param {any} session @returns {Session | undefined} */
export const executorOf = (session) => session?.[EXECUTOR]?.();
