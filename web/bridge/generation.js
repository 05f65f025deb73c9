// Python's `generate`. It pulls one token a call. A question for one of its functions takes the
// place of a token, and its next call brings the answer.

import { OnnxideError } from "../common/errors.js";
import { GenerationState, generate } from "../generate/index.js";
import { EXECUTOR } from "../generate/names.js";
import { revive } from "./marshal.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { Reply } from "./bridge.js" */

/** Both by handles of Python's. @type {Map<number, Generation>} */
const generations = new Map();
/** @type {Map<number, GenerationState>} */
const states = new Map();

/** @param {number} handle */
function stateOf(handle) {
  const state = states.get(handle) ?? new GenerationState();
  states.set(handle, state);
  return state;
}

/** @param {any} described @param {Uint8Array[]} blobs */
const feedOf = (described, blobs) => ({
  revived: revive(
    described,
    blobs.map((blob) => blob.slice()),
  ),
});

/** @typedef {{promise: Promise<any>, resolve: (value: any) => void, reject: (error: unknown) => void}} Pending */

/** Node 20 lacks `Promise.withResolvers`. @returns {Pending} */
function pending() {
  /** @type {any} */
  const made = {};
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  return made;
}

class Generation {
  #controller = new AbortController();
  #tokens;
  /** Settles Python's present call. @type {Pending} */
  #call = pending();
  /** @type {Pending | null} */
  #question = null;

  /** @param {any} message @param {Uint8Array[]} blobs @param {(handle: number) => Session} sessionOf */
  constructor(
    { session, prompt, options, feeds, embedders, computed, state, hook },
    blobs,
    sessionOf,
  ) {
    /** @param {number} handle @returns {any} */
    const owner = (handle) => ({ [EXECUTOR]: () => sessionOf(handle) });
    /** @type {Map<string, unknown>} */
    const given = new Map();
    for (const [name, feed] of feeds) given.set(name, feedOf(feed, blobs));
    for (const [name, handle] of embedders) given.set(name, owner(handle));
    for (const name of computed)
      given.set(name, (/** @type {number[]} */ ids, /** @type {number} */ start) =>
        this.#ask({ reply: { input: name, ids, start } }),
      );
    /** @param {Float32Array} logits @param {number[]} tokens */
    const onLogits = async (logits, tokens) => {
      const { revived } = await this.#ask({
        reply: { tokens },
        blobs: [new Uint8Array(logits.buffer)],
      });
      return new Float32Array(revived.bytes.buffer);
    };
    this.#tokens = generate(owner(session), prompt, {
      ...options,
      seed: options.seed && BigInt(options.seed),
      feeds: given,
      state: state && stateOf(state),
      onLogits: hook ? onLogits : null,
      signal: this.#controller.signal,
    });
  }

  /** @param {Reply} question */
  #ask(question) {
    this.#call.resolve(question);
    this.#question = pending();
    if (this.#controller.signal.aborted) this.#cancel();
    return this.#question.promise;
  }

  /** @param {unknown} answer @param {Uint8Array[]} blobs */
  next(answer, blobs) {
    const question = this.#question;
    [this.#call, this.#question] = [pending(), null];
    if (question) question.resolve(feedOf(answer, blobs));
    else
      this.#tokens.next().then(
        ({ value = null }) => this.#call.resolve({ reply: value }),
        (error) => this.#call.reject(error),
      );
    return this.#call.promise;
  }

  #cancel() {
    this.#question?.reject(new OnnxideError("cancelled", "the call was cancelled"));
  }

  async end() {
    this.#controller.abort();
    this.#cancel();
    await this.#tokens.return();
  }
}

/** @param {number} handle */
async function end(handle) {
  const generation = generations.get(handle);
  generations.delete(handle);
  await generation?.end();
}

/** @param {(handle: number) => Session} sessionOf */
export const generationMethods = (sessionOf) => ({
  /** @param {any} message @param {Uint8Array[]} blobs */
  async nextToken({ generation: handle, start, answer }, blobs) {
    if (start) generations.set(handle, new Generation(start, blobs, sessionOf));
    return generations.get(handle)?.next(answer, blobs) ?? { reply: null };
  },
  /** @param {any} message */
  endGeneration: ({ generation }) => end(generation),
});

/** @type {Record<string, (message: any) => any>} */
export const generationQueries = {
  dropGeneration: ({ generation }) => void end(generation),
  stateTokens: ({ state }) => states.get(state)?.tokens ?? [],
  cloneState: ({ state, copy }) => void states.set(copy, stateOf(state).clone()),
  closeState({ state }) {
    states.get(state)?.close();
    states.delete(state);
  },
};
