// Checks what `generate` is given.

import { OnnxideError } from "../common/errors.js";

/** @import { GenerateOptions } from "../npm/generate.js" */
/** @import { GenerationState } from "./index.js" */

/** @param {string} message */
export const invalid = (message) => new OnnxideError("input", message);

/** @param {number} n */
const isCount = (n) => n >= 0 && (Number.isInteger(n) || n === Infinity);

/** @type {Record<string, [test: (value: any) => unknown, rule: string]>} */
const RULES = {
  maxTokens: [isCount, "a whole number, 0 or more"],
  chunkSize: [(n) => isCount(n) && n > 0, "a whole number, 1 or more"],
  topK: [isCount, "a whole number, 0 or more"],
  topP: [(n) => typeof n === "number" && n >= 0 && n <= 1, "from 0 to 1"],
  temperature: [(n) => Number.isFinite(n) && n >= 0, "a number, 0 or more"],
  repetitionPenalty: [(n) => Number.isFinite(n) && n > 0, "a number above 0"],
  seed: [(n) => typeof n === "bigint" || Number.isInteger(n), "a whole number"],
  stop: [() => true, ""],
  feeds: [(feeds) => typeof feeds === "object" && !Array.isArray(feeds), "inputs by name"],
  state: [(state) => typeof state.hold === "function", "a GenerationState"],
  onLogits: [(hook) => typeof hook === "function", "a function"],
  signal: [(signal) => typeof signal.addEventListener === "function", "an AbortSignal"],
};

/** @typedef {ReturnType<typeof checkOptions>} Settings */

/** @param {GenerateOptions} [options] */
export function checkOptions(options) {
  const given = Object.entries(options ?? {}).filter(([, value]) => value != null);
  for (const [name, value] of given) {
    if (!Object.hasOwn(RULES, name))
      throw invalid(`generate has no option ${name}; there are ${Object.keys(RULES).join(", ")}`);
    const [test, rule] = RULES[name];
    if (!test(value)) throw invalid(`${name} must be ${rule}, not ${String(value)}`);
  }
  /** @type {GenerateOptions} */
  const { stop = [], feeds = {}, state, ...rest } = Object.fromEntries(given);
  return {
    maxTokens: Infinity,
    chunkSize: 512,
    temperature: 0,
    topK: 0,
    topP: 1,
    repetitionPenalty: 1,
    seed: Math.floor(Math.random() * 2 ** 53),
    ...rest,
    stop: new Set(checkIds("stop", typeof stop === "object" ? stop : [stop])),
    feeds: /** @type {[string, any][]} */ (
      feeds instanceof Map ? [...feeds] : Object.entries(feeds)
    ),
    state: /** @type {GenerationState | undefined} */ (state),
  };
}

/** @param {string} what @param {any} ids @param {number | null} [vocabulary] */
export function checkIds(what, ids, vocabulary) {
  if (typeof ids === "string" || !ids?.[Symbol.iterator])
    throw invalid(`${what} must be a list of token ids, such as a tokenizer gives`);
  return Array.from(ids, (item) => {
    const id = typeof item === "bigint" ? Number(item) : item;
    if (!Number.isInteger(id) || id < 0)
      throw invalid(`${what} must be a flat list of token ids, but it holds ${JSON.stringify(id)}`);
    if (id >= (vocabulary ?? 2 ** 31))
      throw invalid(`${what} holds the token ${id}, but the model has ${vocabulary ?? "fewer"}`);
    return /** @type {number} */ (id);
  });
}
