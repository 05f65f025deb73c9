// `generate`. Each step's token feeds the next on the GPU, so steps are queued ahead of the tokens
// that have come back. A kept tensor never changes: steps past the end are simply dropped.

import { OnnxideError, throwIfCancelled } from "../common/errors.js";
import { byteLength, release, retain, tensorsIn } from "../common/values.js";
import { Decoder } from "./decoder.js";
import { checkIds, checkOptions, invalid } from "./options.js";
import { Sampler } from "./sampler.js";

/** @import { Tensor } from "../common/values.js" */
/** @import { Cache } from "./index.js" */
/** @import { Settings } from "./options.js" */

/** A token on its way, and the cache of all before it. @typedef {{token: Promise<number>, cache: Cache}} Step */

/** The work to keep queued. It outlasts Firefox's slowest readback, and is lost at a stop token. */
const AHEAD_MS = 150;
const [FEWEST_AHEAD, MOST_AHEAD] = [2, 16];
/** Every queued step holds its own copy of a state that does not grow in place. */
const AHEAD_BYTES = 64 << 20;

/**
 * @param {unknown} session @param {unknown} prompt
 * @param {import("../npm/generate.js").GenerateOptions} [options]
 */
export async function* tokensFrom(session, prompt, options) {
  const settings = checkOptions(options);
  const { maxTokens, stop, state, signal } = settings;
  throwIfCancelled(signal);
  const decoder = new Decoder(session, settings.feeds, signal);
  const steps = new Steps(decoder, settings);
  const isOurs = () => {
    if (state && state.writer !== steps)
      throw invalid("this generation's state was closed, or a later one has gone on with it");
  };
  /** Nothing of a call that fails before its first token stays in the state. @param {Cache} cache */
  const record = (cache) => {
    isOurs();
    if (!state) return;
    state.hold(cache);
    state.session = decoder.session;
    for (let i = state.tokens.length; i < steps.tokens.length; i++)
      state.tokens.push(steps.tokens[i]);
  };
  try {
    steps.begin(checkIds("the prompt", prompt, decoder.wiring.vocabulary));
    if (state) state.writer = steps;
    if (state && !maxTokens) record(await steps.readOnly());
    for (let left = maxTokens; left > 0; left--) {
      isOurs();
      const { token, cache } = await steps.next(left);
      throwIfCancelled(signal);
      if (stop.has(token)) return record(cache);
      steps.tokens.push(token);
      record(cache);
      yield token;
    }
  } finally {
    if (state?.writer === steps) state.writer = null;
    await steps.close();
  }
}

class Steps {
  /** All that the host knows of. @type {number[]} */
  tokens = [];
  /** @type {Step[]} */
  #queue = [];
  /** That of the latest step that was given out. @type {Cache} */
  #given = { values: [], length: 0 };
  /** That of the latest run that was queued. @type {Cache} */
  #cache = { values: [], length: 0 };
  /** The token that follows it, on the GPU. @type {Tensor | null} */
  #ids = null;
  /** @type {Promise<unknown>} */
  #running = Promise.resolve();
  #hasFailed = false;
  #ahead = FEWEST_AHEAD;
  #copiedBytes = 0;
  /** When each of the latest tokens was given out. @type {number[]} */
  #times = [];

  /** @param {Decoder} decoder @param {Settings} settings */
  constructor(decoder, settings) {
    this.decoder = decoder;
    this.settings = settings;
    this.sampler = new Sampler(decoder.session, settings);
    this.chains = decoder.chains && !settings.onLogits;
  }

  /** @param {number[]} prompt */
  begin(prompt) {
    const { decoder } = this;
    const { state, maxTokens } = this.settings;
    if (state?.session && state.session !== decoder.session)
      throw invalid("the state belongs to another session");
    this.tokens = [...(state?.tokens ?? []), ...prompt];
    decoder.checkLength(this.tokens.length);
    // After a device loss, the tokens are run again.
    const held = state?.cache.length ? state.cache : null;
    const isSound = held && !tensorsIn(held.values).some(({ store }) => store?.device.loss);
    this.#cache = isSound ? { ...held, values: retain(held.values) } : decoder.emptyCache();
    if (maxTokens && this.#cache.length >= this.tokens.length)
      throw invalid("the prompt is empty: a model needs at least one token to go on from");
  }

  /** Run all but the last token, which a later call needs for its first logits. */
  async readOnly() {
    if (this.decoder.wiring.states.length) release([await this.#read(this.tokens.length - 1)]);
    await this.#running;
    return this.#cache;
  }

  /** The next token. Its cache is valid until the next call. @param {number} left How many are wanted at most. */
  async next(left) {
    const queue = this.#queue;
    const wanted = Math.min(this.chains ? this.#ahead : 1, left);
    while (queue.length < wanted && !this.#hasFailed && (this.#follows || !queue.length))
      queue.push(await this.#queueStep());
    const { token, cache } = /** @type {Step} */ (queue.shift());
    release(this.#given.values);
    this.#given = cache;
    const id = await token;
    this.#pace();
    return { token: id, cache };
  }

  /** Whether the next step needs only the latest token, and so need not wait for those before. */
  get #follows() {
    const { length } = this.#cache;
    return this.chains && !this.decoder.outgrows(length, length + 1);
  }

  #pace() {
    const times = this.#times;
    if (times.push(performance.now()) > 2 * MOST_AHEAD) times.shift();
    const each = (times[times.length - 1] - times[0]) / (times.length - 1) || 0;
    const most = Math.min(AHEAD_MS / each, AHEAD_BYTES / this.#copiedBytes, MOST_AHEAD);
    this.#ahead = Math.max(Math.min(this.#ahead + 1, Math.ceil(most)), FEWEST_AHEAD);
  }

  /** A step that fails raises only if the text gets that far. @returns {Promise<Step>} */
  async #queueStep() {
    /** @type {Tensor | null} */
    let logits = null;
    /** @type {Step} */
    let step;
    try {
      const position = this.tokens.length + this.#queue.length;
      const isChained = this.#follows && this.#ids;
      logits = isChained ? await this.#run(isChained) : await this.#read(this.tokens.length);
      const ran = this.#running;
      if (this.settings.onLogits) await ran;
      const chosen = await this.sampler.queue(
        /** @type {Tensor} */ (logits),
        position,
        this.tokens,
      );
      release([this.#ids]);
      this.#ids = chosen.ids;
      this.#running = Promise.allSettled([ran, chosen.token]);
      step = { token: ran.then(() => chosen.token), cache: this.#cache };
      retain(step.cache.values);
    } catch (error) {
      this.#hasFailed = true;
      step = { token: Promise.reject(error), cache: { values: [], length: 0 } };
    } finally {
      release([logits]);
    }
    step.token.catch(() => {});
    return step;
  }

  /** Run the tokens up to `end` in chunks, and give the last logits. @param {number} end */
  async #read(end) {
    /** @type {Tensor | null} */
    let logits = null;
    if (this.#cache.length && this.decoder.outgrows(this.#cache.length, end)) {
      const old = this.#cache;
      this.#cache = this.decoder.emptyCache();
      release(old.values);
    }
    for (let start = this.#cache.length; start < end;) {
      const count = this.decoder.chunk(start, end, this.settings.chunkSize);
      const before = this.#running;
      release([logits]);
      logits = await this.#run(this.tokens.slice(start, (start += count)));
      // One chunk ahead keeps the GPU busy, and leaves little to wait for after a cancellation.
      await before.catch((error) => {
        release([logits]);
        throw error;
      });
    }
    return logits;
  }

  /** @param {number[] | Tensor} ids */
  async #run(ids) {
    const old = this.#cache;
    /** @param {any} error */
    const explain = (error) => {
      // All that has changed since a step that worked is the length.
      if (Array.isArray(ids) || !["input", "model"].includes(error?.code)) throw error;
      const reached = `the model fails past ${old.length} tokens, which may be all its context holds`;
      throw new OnnxideError("limit", `${reached}: ${error.message}`);
    };
    const { logits, cache, done } = await this.decoder.run(old, ids).catch(explain);
    const before = new Set(tensorsIn(old.values).map(({ store }) => store));
    const copies = tensorsIn(cache.values).filter(({ store }) => !before.has(store));
    this.#copiedBytes = Array.isArray(ids) ? 0 : copies.reduce((n, x) => n + byteLength(x), 0);
    release(old.values);
    this.#cache = cache;
    this.#running = done.catch(explain);
    this.#running.catch(() => {});
    return logits;
  }

  async close() {
    const dropped = this.#queue.splice(0);
    const caches = [this.#given, this.#cache, ...dropped.map(({ cache }) => cache)];
    release([this.#ids, ...caches.flatMap(({ values }) => values)]);
    this.sampler.close();
    this.decoder.close();
    // Readbacks do not arrive in order, and each holds a buffer until it has.
    await Promise.allSettled([this.#running, ...dropped.map(({ token }) => token)]);
    // A cache leaves buffers of every size behind it, which nothing else is likely to want.
    this.decoder.session.device.trim();
  }
}
