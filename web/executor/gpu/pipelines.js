// Compute pipelines, keyed on their text and compiled side by side.

import { OnnxideError } from "../../common/errors.js";

const MOST_PIPELINES = 2048;

/**
 * @typedef {object} Pipeline
 * @property {GPUComputePipeline | null} compiled
 * @property {GPUBindGroupLayout} layout
 * @property {Promise<void>} ready
 */

export class Pipelines {
  /** Least recently asked for first. @type {Map<string, Pipeline>} */
  #byText = new Map();
  /** @type {Map<string, [GPUBindGroupLayout, GPUPipelineLayout]>} */
  #layouts = new Map();

  /** @param {import("./device.js").Device} device */
  constructor(device) {
    this.device = device;
  }

  /** @param {{code: string, access: string}} shader `access` has an r or a w for each storage binding. @param {string} label */
  get({ code, access }, label) {
    const pipeline = this.#byText.get(code) ?? this.#create(code, access, label);
    this.#byText.delete(code);
    this.#byText.set(code, pipeline);
    if (this.#byText.size > MOST_PIPELINES)
      this.#byText.delete(this.#byText.keys().next().value ?? "");
    return pipeline;
  }

  /** @param {string} code @param {string} access @param {string} label */
  #create(code, access, label) {
    const { gpu } = this.device;
    this.device.counters.pipelines++;
    gpu.pushErrorScope("validation");
    const [layout, pipelineLayout] = this.#layout(access);
    const module = gpu.createShaderModule({ code, label });
    const invalid = gpu.popErrorScope().catch(() => null);
    const compiling = gpu.createComputePipelineAsync({
      label,
      layout: pipelineLayout,
      compute: { module },
    });
    /** @type {Pipeline} */
    const pipeline = {
      compiled: null,
      layout,
      ready: compiling.then(
        (compiled) => void (pipeline.compiled = compiled),
        async (error) => {
          this.#byText.delete(code);
          const message = (await invalid)?.message ?? error.message;
          throw (
            this.device.loss ??
            new OnnxideError("device", `the shader ${label} did not compile: ${message}\n${code}`)
          );
        },
      ),
    };
    pipeline.ready.catch(() => {});
    return pipeline;
  }

  /** An automatic layout would drop the bindings that a shader ends up not using. @param {string} access */
  #layout(access) {
    let layouts = this.#layouts.get(access);
    if (!layouts) {
      /** @type {GPUBufferBindingType[]} */
      const types = [
        "uniform",
        ...Array.from(access, (mode) => (mode === "w" ? "storage" : "read-only-storage")),
      ];
      const entries = types.map((type, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type },
      }));
      const group = this.device.gpu.createBindGroupLayout({ entries });
      layouts = [group, this.device.gpu.createPipelineLayout({ bindGroupLayouts: [group] })];
      this.#layouts.set(access, layouts);
    }
    return layouts;
  }
}
