// `generate` as both entry points export it. The loop is downloaded when it is first used.

import { release, retain } from "../common/values.js";

/** @import * as api from "../npm/generate.js" */
/** @import { Session } from "../executor/run/session.js" */
/** @import { Value } from "../common/values.js" */

/** What a decoder holds after `length` tokens. @typedef {{values: Value[], length: number}} Cache */

/** @type {typeof api.generate} */
export async function* generate(session, prompt, options) {
  const { tokensFrom } = await import("./tokens.js");
  yield* tokensFrom(session, prompt, options);
}

const abandoned = new FinalizationRegistry((/** @type {Cache} */ cache) => release(cache.values));

/** @implements {api.GenerationState} */
export class GenerationState {
  /** @type {number[]} */
  tokens = [];
  /** It covers the first of `tokens`. @type {Cache} */
  cache = { values: [], length: 0 };
  /** Whose cache it is. @type {Session | null} */
  session = null;
  /** The generation that may go on with it. @type {object | null} */
  writer = null;

  constructor() {
    abandoned.register(this, this.cache);
    Object.seal(this); // Frameworks then leave it out of their reactive proxies.
  }

  /** @param {Cache} cache */
  hold({ values, length }) {
    retain(values);
    release(this.cache.values);
    Object.assign(this.cache, { values, length });
  }

  clone() {
    const other = new GenerationState();
    other.hold(this.cache);
    return Object.assign(other, { tokens: [...this.tokens], session: this.session });
  }

  close() {
    this.hold({ values: [], length: 0 });
    this.session?.device.trim();
    Object.assign(this, { tokens: [], session: null, writer: null });
  }
}
