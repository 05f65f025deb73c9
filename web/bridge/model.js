// A loaded model: the executor's session and its compiler. Both languages' sessions stand on this.

import { OnnxideError, throwIfCancelled } from "../common/errors.js";
import { Session } from "../executor/run/session.js";
import { Visits } from "../executor/run/visits.js";
import { Compilation } from "./compilation.js";
import { defaultDevice } from "./devices.js";
import { open } from "./open.js";

/** @import { Device } from "../executor/gpu/device.js" */
/** @import { Declared, Dispatch, Segment } from "../executor/plan/format.js" */
/** @import { Loading } from "./open.js" */

/**
 * What the compiler says of a model once it has read it.
 * @typedef {object} Summary
 * @property {Declared[]} inputs
 * @property {Declared[]} outputs
 * @property {object | null} decoder
 * @property {Record<string, any>} metadata
 * @property {[op: string, nodes: number][]} operators
 * @property {string[]} placementFields What the items of a placement are.
 * @property {unknown[][]} foreseen The placements of the nodes that are bound for the CPU.
 */

/** A segment from the compiler, not from a saved plan. @typedef {Segment & {placements: unknown[][]}} Placed */

let nextId = 1;

export class Model {
  /** @type {Summary | undefined} */
  summary;
  /** @type {Compilation | undefined} */
  #compilation;

  /** @param {Device} device */
  constructor(device) {
    this.session = new Session(device);
    this.visits = this.session.visits = new Visits();
  }

  get compilation() {
    this.#checkOpen();
    return /** @type {Compilation} */ (this.#compilation);
  }

  /**
   * @param {Loading} loading
   * @param {boolean} recoverable Whether to load it again, on the default device, after a loss.
   */
  async load(loading, recoverable) {
    await this.#open(loading);
    const again = { ...loading, signal: undefined, onProgress: undefined };
    if (recoverable) this.session.recover = this.#recover.bind(this, again);
  }

  /** @param {Loading} loading */
  async #open(loading) {
    const { session } = this;
    this.#checkOpen();
    this.#compilation?.close();
    session.compiler = this.#compilation = new Compilation(nextId++, loading.connect);
    const summary = await open(session, this.#compilation, loading);
    const edges = (/** @type {Summary} */ of) => JSON.stringify([of.inputs, of.outputs]);
    if (this.summary && edges(this.summary) !== edges(summary)) {
      throw new OnnxideError("load", "the file now holds a model with other inputs or outputs");
    }
    this.summary = summary;
    const { inputs, outputs, decoder } = summary;
    Object.assign(session, { inputs, outputs, decoder });
  }

  /** @param {Loading} loading */
  async #recover(loading) {
    try {
      const device = await defaultDevice();
      this.#checkOpen();
      this.session.moveTo(device);
      await this.#open(loading);
    } catch (error) {
      const cause = /** @type {Error} */ (error).message;
      const message = `the GPU device was lost, and reloading the model failed: ${cause}`;
      throw new OnnxideError("device-lost", message);
    }
  }

  /** Where each node of the latest run ran, and why; before any, those bound for the CPU. */
  placement() {
    this.#checkOpen();
    const { placementFields, foreseen } = /** @type {Summary} */ (this.summary);
    const placed = /** @type {Placed[]} */ (this.session.path).flatMap((each) => each.placements);
    const byNode = new Map((placed.length ? placed : foreseen).map((row) => [row[0], row]));
    return structuredClone([...byNode.values()]).map((row) =>
      Object.fromEntries(placementFields.map((field, i) => [field, row[i]])),
    );
  }

  /** The WGSL that did a node's work in the latest run, or all of that run's. @param {unknown} node */
  shaders(node) {
    this.#checkOpen();
    if (node != null && typeof node !== "string") {
      throw new OnnxideError("input", `a node is given by its name, not as a ${typeof node}`);
    }
    const { path, workspace } = this.session;
    const steps = path.flatMap((segment) => {
      const sizes = workspace.installed.get(segment)?.sizes;
      return [...segment.setup.steps, ...segment.main.steps].filter(
        (step) => "shader" in step && sizes?.[step.groups],
      );
    });
    const mine = /** @type {Dispatch[]} */ (steps).filter(({ nodes }) =>
      nodes.some((name) => node == null || name === node || name.startsWith(`${node}/`)),
    );
    const texts = mine.map(({ shader }) => workspace.shaders.get(shader)?.code ?? "");
    return [...new Set(texts)];
  }

  /** A weight's bytes or, if it was freed, those of what it was repacked into. @param {number} id */
  async readWeight(id) {
    const { constants, workspace } = this.session;
    const holder = constants.stores.has(id) ? id : (workspace.replaced.get(id) ?? id);
    return { holder, bytes: await constants.read(holder) };
  }

  /** A saved plan. The compiler asks for each weight in turn. @param {boolean} portable @param {AbortSignal} [signal] */
  async save(portable, signal) {
    const { compilation } = this;
    const job = nextId++;
    try {
      throwIfCancelled(signal);
      let step = await compilation.ask("save", {
        job,
        portable,
        visits: this.visits.all(),
      });
      while (step.reply !== null) {
        throwIfCancelled(signal);
        const { holder, bytes } = await this.readWeight(step.reply);
        step = await compilation.ask("supply", { job, holder }, [bytes]);
      }
      return /** @type {Uint8Array<ArrayBuffer>} */ (step.blobs[0]);
    } catch (error) {
      compilation.ask("abandon", { job }).catch(() => {});
      throw error;
    }
  }

  close() {
    this.session.close();
    this.#compilation?.close();
  }

  #checkOpen() {
    if (this.session.closed) throw new OnnxideError("closed", "the session was closed");
  }
}
