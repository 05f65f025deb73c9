// Calls into onnxide/runtime/javascript.py.

import { OnnxideError, throwIfCancelled } from "../common/errors.js";
import { python } from "../python/start.js";

/** @type {{ask: (...args: unknown[]) => string, perform: (...args: unknown[]) => Promise<string>}} */
let helper;

/** @param {string} answer */
function unpack(answer) {
  const { reply, error } = JSON.parse(answer);
  if (error) throw new OnnxideError(error.code, error.message);
  return reply;
}

/**
 * A question that Python answers at once. It has started, since there is a session to ask about.
 * @param {string} name
 * @param {unknown[]} args
 */
export const ask = (name, ...args) => unpack(helper.ask(name, ...args));

/**
 * Start Python if need be, and have it do a task.
 * @param {string} name
 * @param {AbortSignal} signal
 * @param {unknown[]} args
 */
export async function perform(name, signal, ...args) {
  throwIfCancelled(signal);
  // Python goes on starting after a cancellation, for whoever needs it next.
  const aborted = new Promise((resolve) => signal.addEventListener("abort", resolve));
  await Promise.race([python(), aborted]);
  throwIfCancelled(signal);
  helper ??= (await python()).pyimport("onnxide.runtime.javascript");
  return unpack(await helper.perform(name, signal, ...args));
}
