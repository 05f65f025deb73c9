// The compiler's answers, kept between visits, so that a second one needs no Python.
//
// A key is a digest of all that the compiler was told: its build, the device, the options, then
// the graph, then the small tensors of data files. It never sees weights, so they are in no key.

import { compileAhead, restore, traced } from "./restore.js";
import { Shelf, digest } from "./shelf.js";

/** @import { Device } from "../executor/gpu/device.js" */
/** @import { Session } from "../executor/run/session.js" */
/** @import { Compilation, Exchange } from "./compilation.js" */
/** @import { Traced } from "./restore.js" */
/** @import { Part } from "./shelf.js" */

/** A run that meets no cached plan has all of them traced again first, so there are not many. */
const MOST_EXCHANGES = 96;

export class PlanCache {
  #shelf;
  #key;
  /** The key of the model's nodes alone, which arrive before its weights. @type {string | null} */
  #outlineKey = null;
  /** The plans that were read last. @type {{key: string, exchanges: Exchange[], segments: Traced} | undefined} */
  #read;

  /** Gives null where there is no storage. @param {string | null} build @param {string} setting */
  static async open(build, setting) {
    const shelf = build && (await Shelf.open());
    if (!shelf) return null;
    const key = await digest([build, setting]);
    const cache = new PlanCache(shelf, key);
    cache.isEmpty = !(await shelf.get(key));
    return cache;
  }

  /** @param {Shelf} shelf @param {string} key */
  constructor(shelf, key) {
    this.#shelf = shelf;
    this.#key = this.settingKey = key;
    /** Whether no model at all is known for this build, device and options. */
    this.isEmpty = true;
  }

  /**
   * Whether a model with these nodes was seen before. Its shaders then compile while the weights
   * download, which is harmless if the rest of the file turns out to differ.
   * @param {Part[]} outline @param {Device} device
   */
  async recognise(outline, device) {
    this.#outlineKey = await digest([this.settingKey, "outline", ...outline]);
    const [key] = (await this.#shelf.get(this.#outlineKey)) ?? [];
    if (!key) return false;
    await compileAhead(device, (await this.#stored(`${key}`)).segments);
    return true;
  }

  /** Add to what the compiler has been told. @param {Part[]} parts */
  async include(parts) {
    this.#key = await digest([this.#key, ...parts]);
  }

  /** What the compiler answered when it had been told the same. */
  async answer() {
    const [answer] = /** @type {string[]} */ ((await this.#shelf.get(this.#key)) ?? []);
    if (answer) this.learn(answer); // What was used last is evicted last.
    return answer;
  }

  /** @param {string} answer */
  learn(answer) {
    this.#shelf.put(this.#key, [answer]);
  }

  /** Give the session the plans that are kept, and keep those to come. @param {Session} session @param {Compilation} compilation */
  async attach(session, compilation) {
    const shelf = this.#shelf;
    const key = await digest([this.#key, "plans"]);
    const { exchanges, segments } = await this.#stored(key);
    exchanges.forEach((exchange) => compilation.assume(exchange));
    await restore(session, segments);
    shelf.put(this.settingKey, []);
    if (this.#outlineKey) shelf.put(this.#outlineKey, [key]);
    compilation.onContradiction = () => shelf.delete(key);
    compilation.onExchange = (exchange, method) => {
      // After `forget`, a session's state depends on which weights it had repacked by then.
      if (method === "forget" || exchanges.push(exchange) > MOST_EXCHANGES) {
        compilation.onExchange = () => {};
      } else {
        shelf.put(key, exchanges.flatMap(toParts));
      }
    };
  }

  /** @param {string} key */
  async #stored(key) {
    if (this.#read?.key !== key) {
      const parts = await this.#shelf.get(key);
      if (parts) this.#shelf.put(key, parts); // What was used last is evicted last.
      const exchanges = fromParts(parts ?? []);
      this.#read = { key, exchanges, segments: await traced(exchanges) };
    }
    return this.#read;
  }
}

/** @param {Exchange} exchange @returns {Part[]} */
function toParts({ request, blobs, answer }) {
  return [request, ...blobs, answer[0], ...answer[1]];
}

/** Each text is followed by its blobs. @param {Part[]} parts */
function fromParts(parts) {
  /** @type {[string, Uint8Array[]][]} */
  const messages = [];
  for (const part of parts) {
    if (typeof part === "string") messages.push([part, []]);
    else messages[messages.length - 1][1].push(part);
  }
  return messages.flatMap(([request, blobs], i) =>
    i % 2 ? [] : [/** @type {Exchange} */ ({ request, blobs, answer: messages[i + 1] })],
  );
}
