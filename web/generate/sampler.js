// Chooses each token on the GPU, with templates/reduce/sample.wgsl.

import { release, wordOf } from "../common/values.js";
import { readTensor } from "../executor/run/feeds.js";
import { SAMPLER_INPUTS, SAMPLER_OUTPUTS } from "./names.js";
import { invalid } from "./options.js";
import { queueRun } from "./queue.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { Tensor, Value } from "../common/values.js" */
/** @import { Settings } from "./options.js" */

const PROGRAM = {
  declared: SAMPLER_INPUTS.map((name) => ({ name, type: null, dims: null })),
  outputs: SAMPLER_OUTPUTS,
  keep: SAMPLER_OUTPUTS.slice(1),
};
/** Colder is greedy, and hotter is even, to the last digit. */
const [COLDEST, HOTTEST] = [1e-20, 1e20];

/** @param {string} type @param {Uint32Array | Float32Array} array @returns {Tensor} */
const vector = (type, array) => ({
  type,
  dims: [array.length],
  bytes: new Uint8Array(array.buffer),
});

export class Sampler {
  /** A bit for each token so far, those still on the GPU too. @type {Value} */
  #seen = null;
  #words = new Uint32Array(7);

  /** @param {Session} session @param {Settings} settings */
  constructor(session, { temperature, topP, topK, repetitionPenalty, seed, onLogits, signal }) {
    this.session = session;
    this.onLogits = onLogits;
    this.signal = signal;
    const heat = temperature < COLDEST ? 0 : Math.min(temperature, HOTTEST);
    new Float32Array(this.#words.buffer).set([heat, topP, repetitionPenalty]);
    this.#words[3] = Math.min(topK || Infinity, 2 ** 32 - 1);
    new DataView(this.#words.buffer).setBigUint64(16, BigInt(seed), true);
  }

  /**
   * Queue the choice of the token at `position`. The caller releases `ids`, which is that token.
   * @param {Tensor} logits @param {number} position
   * @param {number[]} tokens All before it, at the first call and whenever there is a hook.
   */
  async queue(logits, position, tokens) {
    const words = this.#words.slice();
    words[6] = position;
    const values = [
      this.onLogits ? await this.#edited(logits, tokens) : logits,
      vector("uint32", words),
      this.#seen ?? bitsOf(tokens, logits.dims[0]),
    ];
    const feeds = new Map(SAMPLER_INPUTS.map((name, i) => [name, values[i]]));
    const options = { ...PROGRAM, signal: this.signal };
    const { session } = this;
    const model = session.path;
    const { results, done } = await queueRun(session, feeds, options);
    session.path = [...model, ...session.path]; // `placement` and `shaders` tell of the whole step.
    release([this.#seen]);
    this.#seen = results[2];
    const token = done.then(([bytes]) => wordOf({ type: "uint32", dims: [], bytes }, 0));
    return { ids: /** @type {Tensor} */ (results[1]), token };
  }

  /** @param {Tensor} logits @param {number[]} tokens */
  async #edited(logits, tokens) {
    const { bytes = new Uint8Array() } = await readTensor(logits);
    const read = new Float32Array(bytes.buffer);
    /** @type {any} */
    const answer = await this.onLogits?.(read, [...tokens]);
    // An arrow function that only assigns gives what it assigned.
    const edited = typeof answer === "object" && answer ? answer : read;
    if (edited.length !== read.length)
      throw invalid(`onLogits must give ${read.length} logits or nothing, not ${edited.length}`);
    return vector("float32", Float32Array.from(edited));
  }

  close() {
    release([this.#seen]);
    this.#seen = null;
  }
}

/** @param {number[]} tokens @param {number} vocabulary */
function bitsOf(tokens, vocabulary) {
  const bits = new Uint32Array(Math.ceil(vocabulary / 32));
  for (const token of tokens) bits[token >>> 5] |= 1 << (token & 31);
  return vector("uint32", bits);
}
