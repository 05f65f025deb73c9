// The page's end of the compiler's worker, which is worker.js.

import { OnnxideError } from "../common/errors.js";
import { startFailure } from "./start.js";

/** @import { Answer, Peer } from "../bridge/protocol.js" */

/** The worker's script is small, and speaks before it downloads anything else. */
const GREETING_MS = 30_000;

/** @implements {Peer} */
export class CompilerWorker {
  dead = false;
  isRunning = false;
  /** Whether the page may not have a worker from where onnxide is hosted. */
  isForbidden = false;
  /** @type {Worker | undefined} */
  #worker;
  /** Answers come in order. @type {{resolve(answer: Answer): void, reject(error: Error): void}[]} */
  #waiting = [];
  /** @type {OnnxideError | undefined} */
  #failure;

  /** @param {import("./assets.js").Assets} assets */
  constructor(assets) {
    this.ready = this.#nextAnswer().then(() => void (this.isRunning = true));
    const script = assets["compiler.mjs"];
    // A worker must have the page's origin, so one from a CDN is imported by a blob.
    const isForeign = new URL(script).origin !== location.origin;
    const importer = new Blob([`import ${JSON.stringify(script)};`], { type: "text/javascript" });
    const url = isForeign ? URL.createObjectURL(importer) : script;
    /** @param {string} cause */
    const neverSpoke = (cause) => {
      this.isForbidden = isForeign;
      this.#stop(`its worker, ${script}, ${cause}. With \`worker: false\` it needs none`);
    };
    try {
      this.#worker = new Worker(url, { type: "module", name: "onnxide" });
    } catch (error) {
      neverSpoke(`was refused (${/** @type {Error} */ (error).message})`);
      this.isForbidden = true; // As by Trusted Types, or in a sandboxed frame.
      return;
    }
    const timer = setTimeout(neverSpoke, GREETING_MS, "did not answer");
    this.ready.catch(() => {}).then(() => (clearTimeout(timer), URL.revokeObjectURL(url)));
    this.#worker.onerror = (event) => {
      event.preventDefault();
      if (event.message) this.#stop(event.message);
      else neverSpoke("did not load");
    };
    this.#worker.onmessage = ({ data }) => {
      if ("lock" in data) {
        clearTimeout(timer);
        this.#watch(data.lock);
      } else if ("failure" in data) this.#stop(data.failure);
      else this.#waiting.shift()?.resolve(data.answer);
    };
    this.#worker.postMessage(assets);
  }

  /** @type {Peer["send"]} */
  send(kind, id, json, blobs) {
    if (this.#failure) return Promise.reject(this.#failure);
    // Of a view, the whole buffer would be copied.
    const copies = blobs.map((blob) => new Uint8Array(blob));
    const buffers = copies.map((copy) => copy.buffer);
    this.#worker?.postMessage([kind, id, json, copies], buffers);
    return this.#nextAnswer();
  }

  /** @returns {Promise<Answer>} */
  #nextAnswer() {
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  /** No event tells of a worker that was ended, but the lock that it held comes free. @param {string | null} lock */
  #watch(lock) {
    if (lock) navigator.locks.request(lock, () => this.#stop("its worker was ended"));
  }

  /** @param {string} cause */
  #stop(cause) {
    this.#failure ??= this.isRunning
      ? new OnnxideError(
          "internal",
          `the compiler has stopped: ${cause}. Another try starts it again`,
        )
      : startFailure(cause);
    [this.dead, this.isRunning] = [true, false];
    this.#worker?.terminate();
    for (const { reject } of this.#waiting.splice(0)) reject(this.#failure);
  }
}
