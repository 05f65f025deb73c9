// The page's side of the Python worker: a queue of cells, stop and restart.

import { messageOf } from "./dom.js";

/**
 * One run of one cell.
 * @typedef {object} Job
 * @property {string} scope Names the notebook, whose variables the cell sees.
 * @property {string} code
 * @property {(count: number) => void} onStart
 * @property {(output: import("./ipynb.js").Output, displayId?: string | null) => void} onOutput
 * @property {(displayId: string, data: Record<string, unknown>) => void} onUpdate
 * @property {(kind: string, details: any, signal: AbortSignal) => Promise<unknown>} onAsk
 * @property {(ok: boolean) => void} onEnd Also called for a job that never started.
 */

const PATIENCE_MILLISECONDS = 5000;
const COMPLETION_MILLISECONDS = 1000;

/** Fires "change" when `state` may have changed, and "stuck" when a stop has no effect. */
export class Kernel extends EventTarget {
  /** Why Python cannot run, if it cannot. */
  failure = "";
  /** @type {Worker | undefined} */
  #worker;
  #ready = false;
  #count = 0;
  /** @type {Job[]} */
  #queue = [];
  /** @type {{job: Job, stopUrl: string, ended: AbortController, questions: number} | undefined} */
  #running;
  /** @type {Job | undefined} Takes what background tasks print between cells. */
  #latest;
  /** @type {Map<string, Job>} */
  #displays = new Map();
  /** @type {Map<number, (names: string[]) => void>} */
  #completions = new Map();
  #lastRequest = 0;
  /** @type {File[]} */
  #files = [];

  get state() {
    if (this.failure) return "failed";
    if (!this.#ready) return "starting";
    if (!this.#running) return "ready";
    return this.#running.questions ? "waiting" : "running";
  }

  get isBusy() {
    return Boolean(this.#running) || this.#queue.length > 0;
  }

  /** Start Python, or start it afresh. */
  start() {
    this.#shutDown();
    this.failure = "";
    this.#count = 0;
    // The bundler puts the worker beside this script.
    this.#worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) => {
      if (!this.#ready) this.#fail(event.message || "its script could not be loaded");
    };
    this.#changed();
  }

  /** @param {Job} job */
  enqueue(job) {
    if (this.failure) this.start();
    // A question in a notebook that the user has left must not hold up this one.
    if (this.state === "waiting" && this.#running?.job.scope !== job.scope) {
      this.#dropQueued((queued) => queued.scope !== job.scope);
      this.#interrupt();
    }
    this.#queue.push(job);
    this.#advance();
  }

  /** @param {(job: Job) => boolean} [chosen] */
  stop(chosen = () => true) {
    this.#dropQueued(chosen);
    if (this.#running && chosen(this.#running.job)) this.#interrupt();
    this.#changed();
  }

  /** @param {string} scope */
  forget(scope) {
    this.stop((job) => job.scope === scope);
    this.#post({ type: "forget", scope });
  }

  /** @param {File[]} files Everything that `files/` should hold. */
  mount(files) {
    this.#files = files;
    this.#post({ type: "files", files });
  }

  /**
   * @param {string} scope
   * @param {string} text
   * @returns {Promise<string[]>}
   */
  complete(scope, text) {
    const id = ++this.#lastRequest;
    this.#post({ type: "complete", id, scope, text });
    return new Promise((resolve) => {
      this.#completions.set(id, resolve);
      setTimeout(() => {
        this.#completions.delete(id);
        resolve([]);
      }, COMPLETION_MILLISECONDS);
    });
  }

  /** @param {any} message */
  #receive(message) {
    switch (message.type) {
      case "ready":
        this.#ready = true;
        this.mount(this.#files);
        return this.#advance();
      case "failed":
        return this.#fail(message.message);
      case "output":
        if (message.displayId && this.#latest) this.#displays.set(message.displayId, this.#latest);
        return this.#latest?.onOutput(message.output, message.displayId);
      case "update":
        return this.#displays.get(message.displayId)?.onUpdate(message.displayId, message.data);
      case "completions":
        return this.#completions.get(message.id)?.(message.names);
      case "ask":
        return this.#answer(message);
      case "done":
        this.#finish(message.ok);
        return this.#advance();
    }
  }

  #advance() {
    const job = this.#ready && !this.#running && this.#queue.shift();
    if (job) {
      // Revoking this URL interrupts a busy loop: see worker/stop-signal.js.
      const stopUrl = URL.createObjectURL(new Blob());
      this.#running = { job, stopUrl, ended: new AbortController(), questions: 0 };
      this.#latest = job;
      job.onStart(++this.#count);
      this.#post({ type: "run", scope: job.scope, code: job.code, count: this.#count, stopUrl });
    }
    this.#changed();
  }

  /** @param {{id: number, kind: string, details: unknown}} question */
  async #answer({ id, kind, details }) {
    const [running, worker] = [this.#running, this.#worker];
    try {
      if (!running) throw new Error("only a running cell can ask the page for something");
      running.questions++;
      this.#changed();
      const value = await running.job.onAsk(kind, details, running.ended.signal);
      worker?.postMessage({ type: "answer", id, value });
    } catch (error) {
      worker?.postMessage({ type: "answer", id, error: messageOf(error) });
    }
    if (running) running.questions--;
    this.#changed();
  }

  #interrupt() {
    const running = this.#running;
    if (!running) return;
    URL.revokeObjectURL(running.stopUrl);
    this.#post({ type: "stop" });
    // A cell that blocks on `input()` cannot be cancelled until its question ends.
    running.ended.abort();
    setTimeout(() => {
      if (this.#running === running) this.dispatchEvent(new Event("stuck"));
    }, PATIENCE_MILLISECONDS);
  }

  /** @param {boolean} ok */
  #finish(ok) {
    const running = this.#running;
    if (!running) return;
    this.#running = undefined;
    URL.revokeObjectURL(running.stopUrl);
    running.ended.abort();
    running.job.onEnd(ok);
    // The cells after a failed one would only fail for lack of its results.
    if (!ok) this.#dropQueued((job) => job.scope === running.job.scope);
  }

  /** @param {(job: Job) => boolean} chosen */
  #dropQueued(chosen) {
    const dropped = this.#queue.filter(chosen);
    this.#queue = this.#queue.filter((job) => !dropped.includes(job));
    for (const job of dropped) job.onEnd(false);
  }

  /** @param {string} reason */
  #fail(reason) {
    this.#shutDown();
    this.failure = reason || "no reason was given";
    this.#changed();
  }

  #shutDown() {
    this.#worker?.terminate();
    this.#ready = false;
    this.#displays.clear();
    this.#finish(false);
    this.#dropQueued(() => true);
  }

  /** @param {object} message */
  #post(message) {
    if (this.#ready) this.#worker?.postMessage(message);
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
