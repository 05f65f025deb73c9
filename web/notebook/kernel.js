// The page's side of the Python worker: a queue of cells, stop and restart.

import { messageOf } from "./dom.js";

/**
 * A request to run one cell.
 * @typedef {object} Job
 * @property {string} scope Names the notebook, whose variables the cell sees.
 * @property {(count: number) => string} onStart Gives the code, as it is at that moment.
 * @property {(output: import("./ipynb.js").Output, displayId?: string | null) => void} onOutput
 * @property {(displayId: string, data: Record<string, unknown>) => void} onUpdate
 * @property {(kind: string, details: any, signal: AbortSignal) => Promise<unknown>} onAsk
 * @property {(outcome: "done" | "failed" | "stopped" | "dropped") => void} onEnd
 *
 * @typedef {object} Run
 * @property {Job} job
 * @property {string} stopUrl Revoking it interrupts a busy loop: see worker/stop-signal.js.
 * @property {AbortController} ended Aborts when the cell ends or is told to.
 * @property {number} questions How many answers it awaits from the user.
 */

const PATIENCE_MILLISECONDS = 5000;
const COMPLETION_MILLISECONDS = 1000;
const QUESTIONS = ["text", "file"];

/**
 * Runs one cell at a time, though one that waits for the user holds up only its own notebook.
 * Fires "change" when a state may have changed, and "stuck" when a stop has no effect.
 */
export class Kernel extends EventTarget {
  /** Why Python cannot run, if it cannot. */
  failure = "";
  /** @type {Worker | undefined} */
  #worker;
  #ready = false;
  #holds = 0;
  /** @type {Job[]} */
  #queue = [];
  /** @type {Map<string, Run>} By scope. */
  #running = new Map();
  /** @type {Map<number, Job>} By count. A task may print long after its cell has ended. */
  #started = new Map();
  /** @type {Map<string, Set<Job>>} */
  #displays = new Map();
  /** @type {Map<number, (names: string[]) => void>} */
  #completions = new Map();
  #lastRequest = 0;
  /** @type {File[]} */
  #files = [];

  /** @param {string} scope */
  stateOf(scope) {
    if (this.failure) return "failed";
    if (!this.#ready) return "starting";
    const run = this.#running.get(scope);
    if (run) return run.questions ? "waiting" : "running";
    if (this.#isOccupied) return "elsewhere";
    return this.isBusy(scope) ? "running" : "ready";
  }

  /** @param {string} scope */
  isBusy(scope) {
    return this.#running.has(scope) || this.#queue.some((job) => job.scope === scope);
  }

  get #isOccupied() {
    return [...this.#running.values()].some((run) => !run.questions);
  }

  /** Start Python, or start it afresh. */
  start() {
    this.#shutDown();
    this.failure = "";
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
    this.#queue.push(job);
    this.#advance();
  }

  /**
   * Stop the running cell of the job's notebook, and run the job in its place.
   * @param {Job} job
   */
  supersede(job) {
    this.#interrupt(job.scope);
    this.#queue.unshift(job);
    this.#advance();
  }

  /**
   * Stop a notebook's cells, or some of them. Those behind a running one go with it.
   * @param {string} scope
   * @param {(job: Job) => boolean} [chosen]
   */
  stop(scope, chosen = () => true) {
    const run = this.#running.get(scope);
    const isRunning = run && chosen(run.job);
    this.#dropQueued((job) => job.scope === scope && (isRunning || chosen(job)));
    if (isRunning) this.#interrupt(scope);
    this.#changed();
  }

  /** @param {string} scope */
  forget(scope) {
    this.stop(scope);
    this.#post({ type: "forget", scope });
  }

  /**
   * Start no cell until `work` has ended.
   * @param {Promise<unknown>} work
   */
  async holdFor(work) {
    this.#holds++;
    await Promise.allSettled([work]);
    this.#holds--;
    this.#advance();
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
    const { displayId } = message;
    const job = this.#started.get(message.count);
    switch (message.type) {
      case "ready":
        this.#ready = true;
        this.mount(this.#files);
        return this.#advance();
      case "failed":
        return this.#fail(message.message);
      case "output":
        if (displayId && job) {
          this.#displays.set(displayId, (this.#displays.get(displayId) ?? new Set()).add(job));
        }
        return job?.onOutput(message.output, displayId);
      case "update":
        return this.#displays.get(displayId)?.forEach((by) => by.onUpdate(displayId, message.data));
      case "completions":
        return this.#completions.get(message.id)?.(message.names);
      case "ask":
        return this.#answer(job && this.#running.get(job.scope), message);
      case "done":
        if (job) this.#finish(job.scope, message.ok);
        return this.#advance();
    }
  }

  #advance() {
    const isFree = this.#ready && !this.#holds && !this.#isOccupied;
    const job = isFree && this.#queue.find(({ scope }) => !this.#running.has(scope));
    if (job) {
      const { scope } = job;
      const count = this.#started.size + 1;
      const stopUrl = URL.createObjectURL(new Blob());
      this.#queue.splice(this.#queue.indexOf(job), 1);
      this.#running.set(scope, { job, stopUrl, ended: new AbortController(), questions: 0 });
      this.#started.set(count, job);
      this.#post({ type: "run", scope, code: job.onStart(count), count, stopUrl });
    }
    this.#changed();
  }

  /**
   * @param {Run | undefined} run
   * @param {{id: number, kind: string, details: unknown}} question
   */
  async #answer(run, { id, kind, details }) {
    const worker = this.#worker;
    const forUser = Number(QUESTIONS.includes(kind));
    const reply = { stopped: false, error: "", value: /** @type {unknown} */ (null) };
    try {
      if (!run) throw new Error("only a running cell can ask the page for something");
      run.questions += forUser;
      this.#advance();
      reply.value = await run.job.onAsk(kind, details, run.ended.signal);
    } catch (error) {
      reply.stopped = run?.ended.signal.aborted ?? false;
      reply.error = messageOf(error);
    }
    worker?.postMessage({ type: "answer", id, reply });
    if (run) run.questions -= forUser;
    this.#changed();
  }

  /** @param {string} scope */
  #interrupt(scope) {
    const run = this.#running.get(scope);
    if (!run) return;
    URL.revokeObjectURL(run.stopUrl);
    this.#post({ type: "stop", scope });
    // A cell that blocks on `input()` cannot be cancelled until its question ends.
    run.ended.abort();
    setTimeout(() => {
      if (this.#running.get(scope) === run) this.dispatchEvent(new Event("stuck"));
    }, PATIENCE_MILLISECONDS);
  }

  /**
   * @param {string} scope
   * @param {boolean} ok
   */
  #finish(scope, ok) {
    const run = this.#running.get(scope);
    if (!run) return;
    const outcome = ok ? "done" : run.ended.signal.aborted ? "stopped" : "failed";
    this.#running.delete(scope);
    URL.revokeObjectURL(run.stopUrl);
    run.ended.abort();
    run.job.onEnd(outcome);
    // The cells after a failed one would only fail for lack of its results.
    if (outcome === "failed") this.#dropQueued((job) => job.scope === scope);
  }

  /** @param {(job: Job) => boolean} chosen */
  #dropQueued(chosen) {
    const dropped = this.#queue.filter(chosen);
    this.#queue = this.#queue.filter((job) => !chosen(job));
    for (const job of dropped) job.onEnd("dropped");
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
    this.#started.clear();
    for (const scope of this.#running.keys()) this.#finish(scope, false);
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
