// The executor's end of the compiler protocol, for one model. runtime/service.py is the other.
//
// The compiler is deterministic, so the requests so far are all of its state. They are kept in a
// journal, from which a Python that starts late, or again, is brought up to date.

import { OnnxideError } from "../common/errors.js";
import { tensorsIn } from "../common/values.js";
import { describe, revive } from "./marshal.js";
import { unpack } from "./protocol.js";

/** @import { Answer, Peer } from "./protocol.js" */
/** @import { Segment } from "../executor/plan/format.js" */
/** @import { Compiler } from "../executor/run/run.js" */

/**
 * @typedef {object} Exchange
 * @property {string} request
 * @property {Uint8Array[]} blobs
 * @property {Answer} answer
 */

/** A longer journal is dropped, and the session then lives only as long as its Python. */
const MOST_JOURNAL_BYTES = 64 << 20;

/** @implements {Compiler} */
export class Compilation {
  /** @type {Exchange[] | null} */
  #journal = [];
  #journalBytes = 0;
  /** How much of the journal `#peer` has seen. */
  #seen = 0;
  /** @type {Peer | null} */
  #peer = null;
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  /** @type {OnnxideError | null} */
  #ended = null;
  #connect;
  /** Gets each exchange that changed the compiler. @type {(exchange: Exchange, method: string) => void} */
  onExchange = () => {};
  /** Called when an answer that was assumed turns out wrong. */
  onContradiction = () => {};

  /** @param {number} id @param {() => Promise<Peer>} connect */
  constructor(id, connect) {
    this.id = id;
    this.#connect = connect;
  }

  /** Take an answer as given. The compiler hears of it when it is next needed. @param {Exchange} exchange */
  assume(exchange) {
    const { request, blobs, answer } = exchange;
    this.#journal?.push(exchange);
    for (const part of [request, ...blobs, ...answer.flat()]) this.#journalBytes += part.length;
  }

  /** The same for a request that has no reply. @param {object} message */
  assumeDone(message) {
    /** @type {Exchange} */
    const exchange = {
      request: JSON.stringify(message),
      blobs: [],
      answer: ['{"reply":null}', []],
    };
    this.assume(exchange);
    return exchange;
  }

  /** Start the compiler if need be, and bring it up to date. */
  wake() {
    return this.#inTurn(async () => {});
  }

  /**
   * A request that leaves the compiler as it was.
   * @param {string} method @param {object} [message] @param {Uint8Array[]} [blobs]
   */
  ask(method, message, blobs = []) {
    const request = JSON.stringify({ method, ...message });
    return this.#inTurn((peer) => this.#send(peer, request, blobs)).then(unpack);
  }

  /**
   * A request that later answers depend on.
   * @param {string} method @param {object} [message] @param {Uint8Array[]} [blobs]
   * @param {(reply: any) => Uint8Array[]} [worthKeeping] Blobs that would get the same reply.
   */
  tell(method, message, blobs = [], worthKeeping = () => blobs) {
    const request = JSON.stringify({ method, ...message });
    return this.#inTurn(async (peer) => {
      const answer = await this.#send(peer, request, blobs);
      const outcome = unpack(answer); // A request that fails changes nothing.
      const exchange = { request, blobs: worthKeeping(outcome.reply), answer };
      this.assume(exchange);
      this.#seen++;
      if (this.#journalBytes > MOST_JOURNAL_BYTES) this.#journal = null;
      this.onExchange(exchange, method);
      return { ...outcome, json: answer[0] };
    });
  }

  /**
   * The journal may be stored, so of a user's data it has only what the trace has read.
   * @type {Compiler["trace"]}
   */
  async trace(request, values) {
    /** @type {Uint8Array[]} */
    const sent = [];
    const arrivals = describe(values, "parent" in request ? sent : null, { literals: false });
    const tensors = tensorsIn(values);
    /** @param {Segment} segment */
    const onlyRead = ({ symbols }) => {
      const read = new Set(symbols.map(([, at, source]) => source !== "dim" && tensors[at].bytes));
      return sent.map((blob) => (read.has(blob) ? blob.slice() : new Uint8Array()));
    };
    const message = { request: { ...request, arrivals } };
    const { reply, blobs } = await this.tell("trace", message, sent, onlyRead);
    return { segment: reply, blobs };
  }

  /** @type {Compiler["variants"]} */
  async variants(segment, positions) {
    return (await this.tell("variants", { segment, positions })).reply;
  }

  /** @type {Compiler["fallback"]} */
  async fallback(parent, index, values) {
    /** @type {Uint8Array[]} */
    const sent = [];
    const message = { parent, index, sent: describe(values, sent) };
    const { reply, blobs } = await this.ask("fallback", message, sent);
    return revive(reply, blobs);
  }

  /** @type {Compiler["forget"]} */
  forget(freed) {
    if (!this.#journal) return this.tell("forget", { freed });
    // The executor has forgotten already, so this must not depend on Python being there.
    return (this.#queue = this.#queue.then(() => {
      this.onExchange(this.assumeDone({ method: "forget", freed }), "forget");
    }));
  }

  close() {
    this.#end(new OnnxideError("closed", "the session was closed"));
  }

  /** @param {OnnxideError} error */
  #end(error) {
    const peer = this.#peer;
    [this.#peer, this.#journal] = [null, null];
    // Not at once, since Python may be what is calling.
    Promise.resolve()
      .then(() => peer && this.#send(peer, '{"method":"close"}', []))
      .catch(() => {});
    return (this.#ended ??= error);
  }

  /** @param {Peer} peer @param {string} request @param {Uint8Array[]} blobs */
  async #send(peer, request, blobs) {
    return /** @type {Answer} */ (await peer.send("compiler", this.id, request, blobs));
  }

  /** @template T @param {(peer: Peer) => Promise<T>} action */
  #inTurn(action) {
    const result = this.#queue.then(() => this.#upToDate()).then(action);
    this.#queue = result.then(
      () => {},
      () => {},
    );
    return result;
  }

  async #upToDate() {
    if (this.#ended) throw this.#ended;
    if (!this.#peer || this.#peer.dead) {
      if (!this.#journal) {
        const message = "the compiler's worker has stopped; load the model again";
        throw this.#end(new OnnxideError("internal", message));
      }
      const started = await this.#connect();
      if (this.#ended) throw this.#ended;
      [this.#peer, this.#seen] = [started, 0];
    }
    const peer = this.#peer;
    for (let next; (next = this.#journal?.[this.#seen]); this.#seen++) {
      const answer = await this.#send(peer, next.request, next.blobs);
      if (agree(answer, next.answer)) continue;
      this.onContradiction();
      const { error } = JSON.parse(answer[0]);
      const problem = error?.message ?? "it gave another plan, which is a bug in onnxide";
      const message = `compiling this model again failed: ${problem}. Load it again`;
      throw this.#end(new OnnxideError(error?.code ?? "internal", message));
    }
    if (this.#ended) throw this.#ended;
    return peer;
  }
}

/** @param {Answer} now @param {Answer} before */
function agree([json, blobs], [earlierJson, earlierBlobs]) {
  // The JSON has the blobs' lengths.
  const same = (/** @type {Uint8Array} */ blob, /** @type {number} */ i) =>
    blob.every((byte, at) => byte === earlierBlobs[i][at]);
  return json === earlierJson && blobs.every(same);
}
