// Replays a list of steps. Uniforms and bind groups are kept from one run to the next.

import { Choice } from "../plan/variants.js";
import { OnnxideError } from "../../common/errors.js";
import { Groups } from "../gpu/bind_groups.js";

/** @typedef {import("../plan/format.js").Dispatch} Dispatch */
/** @typedef {import("../plan/format.js").Reference} Reference */
/** @typedef {import("../gpu/pool.js").Store} Store */

const UNIFORM_ALIGNMENT = 64; // words
/** The bind groups kept for each dispatch. Short lists keep more: many of their runs can be queued. */
const [LEAST_GROUPS, GROUPS_IN_ALL] = [6, 512];
/**
 * Encoding a dispatch takes about as long as running a small one. So the GPU gets the first few at
 * once, and the rest in batches that grow, while it works.
 */
const [FIRST_BATCH, LARGEST_BATCH] = [7, 64];
/** A steady loop's commands are encoded ahead, and then each submit costs more than it gains. */
const FIRST_STEADY_BATCH = 24;
/** Arithmetic operations after which even a fast device gets a submit. */
const SUBMIT_WORK = 2 ** 35;

/**
 * @typedef {object} Prepared
 * @property {Dispatch} step
 * @property {number} start Its first word in the uniform buffer.
 * @property {number[]} bound Its bindings, as places in `#references`.
 * @property {import("../gpu/pipelines.js").Pipeline | null} pipeline
 * @property {Groups} groups
 */

export class Replay {
  /** For each step, if it is a dispatch. @type {(Prepared | null)[]} */
  #prepared = [];
  /** All that the dispatches bind, once each. @type {Reference[]} */
  #references = [];
  /** Pairs of a word of the uniforms and its expression. @type {number[]} */
  #patches = [];
  /** @type {GPUBuffer | null} */
  #uniforms = null;
  /** The sizes for which the uniforms were last written. @type {Float64Array | null} */
  #written = null;
  #choice;
  /** The choice of steps for which all pipelines were last found ready. @type {number[] | null} */
  #compiled = null;

  /**
   * @param {import("../gpu/device.js").Device} device
   * @param {import("../plan/format.js").Steps} steps
   * @param {Map<number, {code: string, access: string}>} shaders
   */
  constructor(device, { steps }, shaders) {
    this.device = device;
    this.steps = steps;
    this.shaders = shaders;
    this.#choice = new Choice(steps);
    const dispatches = steps.filter((step) => "shader" in step);
    const capacity = Math.max(LEAST_GROUPS, GROUPS_IN_ALL / dispatches.length);
    /** @type {Map<string, number>} */
    const places = new Map();
    /** @param {Reference} reference */
    const placeOf = (reference) => {
      const key = reference[0] + reference[1];
      if (!places.has(key)) places.set(key, this.#references.push(reference) - 1);
      return places.get(key) ?? 0;
    };
    let words = 0;
    this.#prepared = steps.map((step) => {
      if (!("shader" in step)) return null;
      const groups = new Groups(capacity, (stores) => this.#bind(prepared, stores));
      const bound = step.bindings.map(placeOf);
      /** @type {Prepared} */
      const prepared = { step, start: words, bound, pipeline: null, groups };
      for (const [word, expression] of step.patches) this.#patches.push(words + word, expression);
      words += Math.ceil(step.words.length / UNIFORM_ALIGNMENT) * UNIFORM_ALIGNMENT;
      return prepared;
    });
    /** The values of the run that its shaders bind. */
    this.values = new Set(this.#references.flatMap(([place, id]) => (place === "value" ? id : [])));
    this.words = new Uint32Array(words);
    for (const each of this.#prepared) if (each) this.words.set(each.step.words, each.start);
  }

  /** The positions of the deferred steps that these sizes need. @param {Float64Array} sizes */
  missing(sizes) {
    const chosen = this.#choice.at(sizes);
    return chosen === this.#compiled ? [] : chosen.filter((i) => "deferred" in this.steps[i]);
  }

  /**
   * Start compiling what these sizes need. Gives a promise only if there is anything to wait for.
   * @param {Float64Array | null} sizes Without them, only the dispatches that are not variants.
   */
  compile(sizes) {
    const chosen = sizes && this.#choice.at(sizes);
    if (chosen && chosen === this.#compiled) return null;
    const waiting = [];
    for (const each of this.#prepared) {
      if (!each) continue;
      const { step } = each;
      if (each.pipeline?.compiled || (step.lazy && !sizes?.[step.when ?? step.groups])) continue;
      const shader = this.shaders.get(step.shader);
      if (!shader) throw new OnnxideError("model", `the plan lacks shader ${step.shader}`);
      each.pipeline = this.device.pipelines.get(shader, step.label);
      if (!each.pipeline.compiled) waiting.push(each.pipeline.ready);
    }
    if (!waiting.length) this.#compiled = chosen;
    return waiting.length ? Promise.all(waiting) : null;
  }

  /**
   * @param {Float64Array} sizes The segment's expressions, evaluated.
   * @param {(reference: Reference) => Store} find
   * @param {{profiler?: import("../gpu/profiler.js").Profiler, from?: number, to?: number, steady?: boolean}} [options]
   */
  encode(sizes, find, { profiler, from = 0, to = this.steps.length, steady = false } = {}) {
    const { stream } = this.device;
    const references = this.#references;
    /** @type {Store[]} */
    const stores = new Array(references.length);
    this.writeUniforms(sizes);
    let batch = steady ? FIRST_STEADY_BATCH : FIRST_BATCH;
    let encoded = 0;
    for (const position of this.#choice.at(sizes)) {
      if (position < from || position >= to) continue;
      const prepared = this.#prepared[position];
      if (prepared) {
        for (const place of prepared.bound) stores[place] ??= find(references[place]);
        const group = prepared.groups.get(prepared.bound, stores);
        const { rounds } = prepared.step;
        for (let left = rounds === undefined ? 1 : sizes[rounds]; left > 0;)
          left -= this.#dispatch(prepared, group, sizes, left, profiler);
        if (++encoded >= batch) {
          stream.submit();
          batch = Math.min(batch * 3, LARGEST_BATCH);
          encoded = 0;
        }
        continue;
      }
      const step = this.steps[position];
      if ("clear" in step) stream.clear(find(step.clear), sizes[step.bytes]);
      else if ("copy" in step)
        stream.copy(find(step.copy), find(step.to), sizes[step.offset], sizes[step.bytes]);
    }
  }

  /** @param {Float64Array} sizes */
  writeUniforms(sizes) {
    if (sizes === this.#written || !this.words.length) return;
    const { words, device } = this;
    const patches = this.#patches;
    let changed = !this.#written;
    for (let i = 0; i < patches.length; i += 2) {
      const value = sizes[patches[i + 1]] >>> 0;
      changed ||= words[patches[i]] !== value;
      words[patches[i]] = value;
    }
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    this.#uniforms ??= device.createBuffer(words.byteLength, usage);
    if (changed) device.stream.writeBuffer(this.#uniforms, 0, words);
    this.#written = sizes;
  }

  /** @param {Prepared} prepared @param {Store[]} stores */
  #bind({ step, start, pipeline }, stores) {
    const { device } = this;
    const { bindings } = step;
    const size = Math.ceil(step.words.length / 4) * 16;
    const resources = [
      { buffer: /** @type {GPUBuffer} */ (this.#uniforms), offset: start * 4, size },
      ...stores.map((store, i) => ({ buffer: store.pages[bindings[i][2] ?? 0] })),
    ];
    const layout = /** @type {GPUBindGroupLayout} */ (pipeline?.layout);
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    device.counters.bind_groups++;
    return device.checked("validation", () => device.gpu.createBindGroup({ layout, entries }));
  }

  /**
   * Gives how many of the `rounds` it has encoded.
   * @param {Prepared} prepared @param {GPUBindGroup} group @param {Float64Array} sizes @param {number} rounds
   * @param {import("../gpu/profiler.js").Profiler} [profiler]
   */
  #dispatch({ step, start, pipeline }, group, sizes, rounds, profiler) {
    const { stream, counters, limits, pace } = this.device;
    const total = sizes[step.groups];
    const most = limits.maxComputeWorkgroupsPerDimension;
    const share = pace.work / sizes[step.work];
    const slice = Math.min(Math.ceil(total / Math.max(Math.ceil(1 / share), 1)), most ** 3);
    const times = slice < total ? 1 : Math.min(rounds, Math.floor(share) || 1, LARGEST_BATCH);
    const work = times * sizes[step.work];
    const isHeavy = stream.work + work > pace.work;
    const earlier = stream.work;
    const started = isHeavy ? performance.now() : 0;
    if (isHeavy) stream.submit();
    const uniforms = /** @type {GPUBuffer} */ (this.#uniforms);
    const compiled = /** @type {GPUComputePipeline} */ (pipeline?.compiled);
    for (let first = 0; first < total; first += slice) {
      const count = Math.min(slice, total - first);
      if (slice < total)
        stream.writeBuffer(uniforms, start * 4, Uint32Array.of(first, first + count));
      const z = Math.ceil(count / (most * most));
      const y = Math.ceil(count / (most * z));
      const x = Math.ceil(count / (y * z));
      stream.add(["dispatch", compiled, group, x, y, z, times, profiler?.begin(step)]);
      counters.dispatches += times;
    }
    if (slice < total) stream.writeBuffer(uniforms, start * 4, Uint32Array.of(0, total));
    if (isHeavy) pace.observe(earlier + (slice < total ? work : 0), started);
    if (slice >= total) stream.work += work;
    if ((stream.dispatches += times) >= LARGEST_BATCH || stream.work >= SUBMIT_WORK)
      stream.submit();
    return times;
  }

  close() {
    if (this.#uniforms) this.device.destroyBuffer(this.#uniforms);
    this.#uniforms = null;
  }
}
