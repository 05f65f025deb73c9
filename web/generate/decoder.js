// Feeds a decoder: its tokens, the inputs that follow from their count, its state, and the rest.

import { OnnxideError } from "../common/errors.js";
import { byteLength, countOf, release, retain, tensorsIn } from "../common/values.js";
import { fromPublic, listed } from "../executor/run/feeds.js";
import { withSnapshot } from "../executor/run/snapshot.js";
import { LOGITS } from "./names.js";
import { invalid } from "./options.js";
import { executorOf, queueRun } from "./queue.js";

/** @import { Declared } from "../executor/plan/format.js" */
/** @import { Session } from "../executor/run/session.js" */
/** @import { Tensor, Value } from "../common/values.js" */
/** @import { Cache } from "./index.js" */

/** @typedef {{input: string, output: string, dims: (number | null)[] | null, order: number[] | null}} State */

export class Decoder {
  /** The feeds that are the same in every step. @type {Map<string, Value>} */
  #fixed = new Map();
  /** Those that a function gives. @type {Map<string, (ids: number[], start: number) => unknown>} */
  #computed = new Map();
  /** Those that another session makes of the ids. @type {Map<string, Session>} */
  #embedded = new Map();

  /** @param {unknown} owner What `load` gave. @param {[string, any][]} feeds @param {AbortSignal} [signal] */
  constructor(owner, feeds, signal) {
    const session = executorOf(owner);
    if (!session) throw invalid("generate takes a session from load or loadPlan");
    if (!session.decoder)
      throw new OnnxideError(
        "unsupported",
        "this model cannot generate: it needs an input of token ids (input_ids) or embeddings " +
          "(inputs_embeds), and an output of logits. If it is a saved plan, save it again",
      );
    // The sessions are closed when their owners are collected.
    Object.assign(this, { owners: [owner, feeds] });
    this.session = session;
    this.signal = signal;
    /** @type {{roles: Record<string, string>, states: State[], vocabulary: number | null, context: number | null, single: number | null, short?: number | null}} */
    this.wiring = session.decoder;
    this.roles = new Map(Object.entries(this.wiring.roles));
    this.outputs = [LOGITS, ...this.wiring.states.map(({ output }) => output)];
    /** @type {Map<string, Value>} */
    const fixed = new Map();
    for (const [name, feed] of feeds) {
      const embedder = executorOf(feed);
      if (embedder) this.#embedded.set(name, embedder);
      else if (typeof feed === "function") this.#computed.set(name, feed);
      else fixed.set(name, valueOf(name, feed));
    }
    this.#check(new Set(feeds.map(([name]) => name)), fixed);
    withSnapshot(session.device, fixed, (copies) => retain([...(this.#fixed = copies).values()]));
  }

  /** @param {Set<string>} given @param {Map<string, Value>} fixed */
  #check(given, fixed) {
    const states = new Set(this.wiring.states.map(({ input }) => input));
    const unknown = [];
    for (const { name, optional, hasDefault } of this.session.inputs) {
      const role = this.roles.get(name);
      if (role === "ids" && given.has(name))
        throw invalid(`'${name}' takes the prompt, so it cannot be in feeds`);
      if (role === "embeddings" && (fixed.has(name) || !given.has(name)))
        throw invalid(
          `the input '${name}' takes each token's embedding: give it in feeds, ` +
            "as the session that embeds ids or as a function of them",
        );
      const isKnown = role === "other mask" ? this.#encoded(fixed) : role || states.has(name);
      if (!isKnown && !given.has(name) && !optional && !hasDefault) unknown.push(name);
    }
    if (unknown.length)
      throw invalid(`generate cannot work out the input ${listed(unknown)}: give it in feeds`);
  }

  /** The encoder's output, if it is fed. @param {Map<string, Value>} fixed */
  #encoded(fixed) {
    const others = [...fixed].filter(([name]) => !this.roles.has(name));
    return tensorsIn(others.map(([, value]) => value)).find(({ dims }) => dims.length > 1);
  }

  /** Whether a step can be fed with a token that is still on the GPU. */
  get chains() {
    return this.wiring.states.length > 0 && !this.#computed.size;
  }

  /** Whether a cache of `length` tokens is of no use to a text of `end`. @param {number} length @param {number} end */
  outgrows(length, end) {
    const short = this.wiring.short ?? Infinity;
    return length <= short && short < end;
  }

  /** How many of the tokens from `start` to `end` one run takes. @param {number} start @param {number} end @param {number} wanted */
  chunk(start, end, wanted) {
    const { states, single, short } = this.wiring;
    if (!states.length) return end - start;
    if (start >= (single ?? Infinity)) return 1;
    // The first run has to show the model that the text is a long one.
    const least = this.outgrows(start, end) ? (short ?? 0) + 1 - start : 0;
    return Math.min(Math.max(wanted, least), end - start);
  }

  /** The cache before any token, for the caller to release. @returns {Cache} */
  emptyCache() {
    const values = this.wiring.states.map(({ input, dims }) => {
      if (this.#fixed.has(input)) return this.#fixed.get(input) ?? null;
      const { type, dims: declared } = this.#declared(input);
      if (!type || !dims || dims.includes(null))
        throw invalid(
          `generate cannot work out the shape of the state '${input}', [${declared ?? "..."}]: ` +
            "give its value before the first token in feeds",
        );
      const tensor = { type, dims: /** @type {number[]} */ (dims) };
      return { ...tensor, bytes: new Uint8Array(byteLength(tensor)) };
    });
    retain(values);
    const { device } = this.session;
    /** @type {Tensor["store"]} */
    let store;
    this.wiring.states.forEach(({ input, order }, i) => {
      // Only a tensor on the GPU has a layout.
      if (!order || this.#fixed.has(input) || device.loss) return;
      const { type, dims } = /** @type {Tensor} */ (values[i]);
      store = store?.retain() ?? device.pool.acquire(0);
      values[i] = { type, dims, order, store };
    });
    return { values, length: 0 };
  }

  /** @param {string} name */
  #declared(name) {
    return /** @type {Declared} */ (this.session.inputs.find((input) => input.name === name));
  }

  /**
   * Queue a run on the tokens that follow `cache`. The caller releases what it gives.
   * @param {Cache} cache @param {number[] | Tensor} ids
   */
  async run(cache, ids) {
    const { session, signal, outputs } = this;
    const { states, context } = this.wiring;
    const start = cache.length;
    const end = start + (Array.isArray(ids) ? ids.length : 1);
    this.checkLength(end, context);
    const feeds = new Map(this.#fixed);
    states.forEach(({ input }, i) => feeds.set(input, cache.values[i]));
    /** @type {Value[]} */
    const made = [];
    /** @type {Promise<unknown>[]} */
    const runs = [];
    try {
      for (const [name, compute] of this.#computed) {
        const value = valueOf(name, await compute([.../** @type {number[]} */ (ids)], start));
        withSnapshot(session.device, new Map([[name, value]]), (copy) =>
          made.push(...retain([...copy.values()])),
        );
        feeds.set(name, made[made.length - 1]);
      }
      for (const [name, embedder] of this.#embedded) {
        const { results, done } = await embed(embedder, name, ids, signal);
        made.push(results[0]);
        runs.push(done);
        feeds.set(name, results[0]);
      }
      for (const input of session.inputs)
        if (this.roles.has(input.name) && !feeds.has(input.name))
          feeds.set(input.name, this.#derived(input, ids, start, end));
      const { results, done } = await queueRun(session, feeds, { outputs, keep: outputs, signal });
      const [logits, ...next] = results;
      // For what no longer changes, such as an encoder's keys, a merged decoder gives an empty tensor.
      const values = next.map((value, i) => (isEmpty(value) ? cache.values[i] : value));
      retain(values);
      release(next);
      const finished = runs.length ? Promise.all([...runs, done]) : done;
      finished.catch(() => {});
      const after = { values, length: states.length ? end : 0 };
      return { logits: /** @type {Tensor} */ (logits), cache: after, done: finished };
    } finally {
      release(made);
    }
  }

  /** @param {number} length */
  checkLength(length, context = this.wiring.context) {
    if (context && length > context)
      throw new OnnxideError(
        "limit",
        `the text has reached ${length} tokens, and the model's context holds ${context}`,
      );
  }

  /** @param {Declared} input @param {number[] | Tensor} ids @param {number} start @param {number} end */
  #derived(input, ids, start, end) {
    const shape = input.dims ?? ["batch", "length"];
    /** @param {number} length */
    const along = (length) => shape.map((n, i) => (i === shape.length - 1 ? length : fixedOr1(n)));
    /** @param {number} value */
    const single = (value) => filled(input, (input.dims ?? []).map(fixedOr1), () => value);
    switch (this.roles.get(input.name)) {
      case "ids":
        return idsFor(input, ids);
      case "positions": {
        const count = shape.at(-1) === 1 ? 1 : end - start;
        return filled(input, along(count), (i) => start + (i % count));
      }
      case "mask": {
        // One of fixed length belongs to a cache of fixed length.
        const length = typeof shape[1] === "number" ? shape[1] : end;
        this.checkLength(end, length);
        return ones(input, [1, length], end);
      }
      case "other mask": {
        const [batch, length] = /** @type {Tensor} */ (this.#encoded(this.#fixed)).dims;
        return ones(input, [batch, length], batch * length);
      }
      case "cached":
        return single(Number(start > 0));
      case "past length":
        return single(start);
      case "total length":
        return single(end);
      case "last position":
        return single(end - 1);
      default:
        return single(1);
    }
  }

  close() {
    release([...this.#fixed.values()]);
    this.#fixed.clear();
  }
}

/** @param {number | string} size */
const fixedOr1 = (size) => (typeof size === "number" ? size : 1);

/** @param {Value} value */
const isEmpty = (value) => !Array.isArray(value) && value !== null && !countOf(value);

/** A feed as the executor takes it. A kept one may be of another bundle's class. @param {string} name @param {any} feed @returns {Value} */
function valueOf(name, feed) {
  if (feed?.revived !== undefined) return feed.revived;
  return feed?.constructor?.unwrap?.(feed) ?? fromPublic(name, feed);
}

/** @param {Declared} input @param {number[]} dims @param {(position: number) => number} item */
function filled({ name, type }, dims, item) {
  const data = Array.from({ length: countOf({ dims }) }, (_, i) => item(i));
  return /** @type {Tensor} */ (fromPublic(name, { type: type ?? "int64", dims, data }));
}

/** `count` ones and then zeros, by doubling: a long mask is made at every step. @param {Declared} input @param {number[]} dims @param {number} count */
function ones(input, dims, count) {
  const { type, bytes: one = new Uint8Array() } = filled(input, [], () => 1);
  const bytes = new Uint8Array(byteLength({ type, dims }));
  const used = bytes.subarray(0, count * one.length);
  used.set(one.subarray(0, used.length));
  for (let done = one.length; done < used.length; done *= 2) used.copyWithin(done, 0, done);
  return { type, dims, bytes };
}

/** @param {Declared} input @param {number[] | Tensor} ids @returns {Tensor} */
function idsFor(input, ids) {
  const batch = input.dims?.length === 1 ? [] : [1];
  if (Array.isArray(ids)) return filled(input, [...batch, ids.length], (i) => ids[i]);
  // A small number starts with the same bytes in 32 bits as in 64.
  return { ...ids, type: input.type ?? ids.type, dims: [...batch, 1] };
}

/** @param {Session} embedder @param {string} name @param {number[] | Tensor} ids @param {AbortSignal} [signal] */
function embed(embedder, name, ids, signal) {
  const inputs = embedder.inputs.filter(({ optional, hasDefault }) => !optional && !hasDefault);
  if (inputs.length !== 1)
    throw invalid(`the session for '${name}' must take nothing but ids; otherwise give a function`);
  const named = embedder.outputs.find((output) => output.name === name) ?? embedder.outputs[0];
  const feeds = new Map([[inputs[0].name, idsFor(inputs[0], ids)]]);
  return queueRun(embedder, feeds, { outputs: [named.name], keep: [named.name], signal });
}
