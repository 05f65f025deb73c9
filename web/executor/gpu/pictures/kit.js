// The few fixed shaders that move pictures and buffers, and what they keep between frames.

import { OnnxideError } from "../../../common/errors.js";

/** @import { Device } from "../device.js" */
/** @import { Tensor } from "../../../common/values.js" */
/** @typedef {"from_image" | "draw" | "row_major"} ShaderName */
/** @typedef {GPUTexture | {buffer: GPUBuffer, offset: number, length: number}} Bound */

/** How the shaders number the element types. @type {Record<string, number>} */
export const FORMS = { float32: 0, int32: 1, float16: 2, uint8: 3, bool: 3, int64: 4 };
const UNIFORM_BYTES = 544;
const MOST_GROUPS = 64;
const [THREADS, MOST_WORKGROUPS] = [64, 65535];

/** @type {Record<string, string>} */
const sources = {};

/**
 * Give the texts of templates/pictures. Unbundled modules cannot import them, so whoever starts the
 * executor does: a bundle has them inside, and Python reads them from its wheel.
 * @param {typeof sources} texts
 */
export function providePictureShaders(texts) {
  Object.assign(sources, texts);
}

/** @type {WeakMap<Device, Kit>} */
const kits = new WeakMap();

/** @param {Device} device */
export function kitOf(device) {
  if (device.loss) throw device.loss;
  if (!kits.has(device)) kits.set(device, new Kit(device));
  return /** @type {Kit} */ (kits.get(device));
}

/** Nothing here waits, so a source may be closed or changed as soon as a call returns. */
class Kit {
  /** By size, least recently used first. @type {Map<string, GPUTexture>} */
  textures = new Map();
  /** For sources and canvases that WebGPU cannot reach itself. @type {Record<string, OffscreenCanvas>} */
  canvases = {};
  /** @type {Map<string, any>} */
  #pipelines = new Map();
  /** Oldest first. @type {Map<string, GPUBindGroup>} */
  #groups = new Map();
  /** @type {WeakMap<object, number>} */
  #ids = new WeakMap();
  #nextId = 0;
  /** @type {GPUBuffer | undefined} */
  #uniforms;

  /** @param {Device} device */
  constructor(device) {
    this.device = device;
  }

  /** Submit commands, after all that runs have encoded so far. @param {(encoder: GPUCommandEncoder) => void} encode */
  submit(encode) {
    const { gpu, stream, counters } = this.device;
    stream.submit();
    const encoder = gpu.createCommandEncoder();
    encode(encoder);
    gpu.queue.submit([encoder.finish()]);
    counters.submits++;
  }

  /** @param {ShaderName} name @param {Uint32Array<ArrayBuffer>} job @param {Bound[]} bound @param {number} threads */
  dispatch(name, job, bound, threads) {
    const { gpu, counters } = this.device;
    const [pipeline, group] = this.prepare(name, job, bound, (module) =>
      gpu.createComputePipeline({ label: name, layout: "auto", compute: { module } }),
    );
    const workgroups = Math.ceil(threads / THREADS);
    const rows = Math.ceil(workgroups / MOST_WORKGROUPS);
    this.submit((encoder) => {
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(Math.ceil(workgroups / rows), rows);
      pass.end();
    });
    counters.dispatches++;
  }

  /**
   * Write the uniforms of the next submit, and find its pipeline and bind group.
   * @template {GPUPipelineBase} P
   * @param {ShaderName} name @param {Uint32Array<ArrayBuffer>} job @param {Bound[]} bound
   * @param {(module: GPUShaderModule) => P} create
   * @returns {[P, GPUBindGroup]}
   */
  prepare(name, job, bound, create) {
    const { gpu, counters } = this.device;
    if (!this.#pipelines.has(name)) {
      this.#pipelines.set(name, create(gpu.createShaderModule({ code: sources[name] })));
      counters.pipelines++;
    }
    const pipeline = this.#pipelines.get(name);
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    this.#uniforms ??= gpu.createBuffer({ size: UNIFORM_BYTES, usage });
    gpu.queue.writeBuffer(this.#uniforms, 0, job);

    const places = bound.map((each) =>
      "buffer" in each ? [this.#id(each.buffer), each.offset, each.length] : this.#id(each),
    );
    const key = `${name} ${places}`;
    let group = this.#groups.get(key);
    if (!group) {
      const resources = bound.map((each) =>
        "buffer" in each ? { ...each, size: each.length } : each.createView(),
      );
      const entries = [{ buffer: this.#uniforms }, ...resources].map((resource, binding) => ({
        binding,
        resource,
      }));
      group = gpu.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
      counters.bind_groups++;
      this.#groups.set(key, group);
      if (this.#groups.size > MOST_GROUPS) this.#groups.delete([...this.#groups.keys()][0]);
    }
    return [pipeline, group];
  }

  /** @param {object} resource */
  #id(resource) {
    if (!this.#ids.has(resource)) this.#ids.set(resource, this.#nextId++);
    return this.#ids.get(resource);
  }
}

/** @param {string} message */
export const invalid = (message) => new OnnxideError("input", message);

/** @param {string} call @param {unknown} options @param {string[]} known */
export function checkOptions(call, options, known) {
  if (typeof options !== "object") throw invalid(`the options of ${call} must be an object`);
  const unknown = Object.keys(options ?? {}).find((name) => !known.includes(name));
  if (unknown) throw invalid(`${call} has no option ${unknown}; there are ${known.join(", ")}`);
}

/** @param {string} option @param {any} value @param {string[]} choices */
export function oneOf(option, value, choices) {
  if (choices.includes(value)) return value;
  throw invalid(`${option} must be one of ${choices.join(", ")}, not ${value}`);
}

/** The step in the store that each axis takes. @param {Tensor} tensor @returns {number[]} */
export function stridesOf({ dims, order }) {
  const strides = Array(dims.length);
  (order ?? [...dims.keys()]).reduceRight((step, axis) => (strides[axis] = step) * dims[axis], 1);
  return strides;
}

/** @param {number} bytes */
export const wholeWords = (bytes) => Math.ceil(bytes / 4) * 4;
