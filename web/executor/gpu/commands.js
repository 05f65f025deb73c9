// Commands as plain lists, and their encoding.
//
// Encoding a dispatch takes as long as running a small one, and a command buffer serves only once.
// So a list that keeps coming back is encoded again ahead of time, while the GPU works.

/**
 * A dispatch, or the name and arguments of a method of GPUCommandEncoder.
 * @typedef {[kind: "dispatch", GPUComputePipeline, GPUBindGroup, x: number, y: number, z: number, times: number, timing?: GPUComputePassTimestampWrites]
 *   | [kind: "copyBufferToBuffer" | "clearBuffer" | "resolveQuerySet", ...unknown[]]} Command
 */

/** @typedef {{commands: Command[], uses: number, spare: GPUCommandBuffer | null}} Known */

const REMEMBERED = 32;
/** After this many uses, a list belongs to a steady loop and is expected again. */
const STEADY = 8;

export class Encoder {
  /** Most recent last. @type {Known[]} */
  #known = [];
  /** Steady lists whose command buffer has been handed out. @type {Set<Known>} */
  #spent = new Set();

  /** @param {GPUDevice} gpu */
  constructor(gpu) {
    this.gpu = gpu;
  }

  /** @param {Command[]} commands */
  finish(commands) {
    const position = this.#known.findIndex((each) => same(each.commands, commands));
    const [known = { commands, uses: 0, spare: null }] =
      position < 0 ? [] : this.#known.splice(position, 1);
    if (this.#known.push(known) > REMEMBERED)
      this.#spent.delete(/** @type {Known} */ (this.#known.shift()));
    if (++known.uses >= STEADY) this.#spent.add(known);
    const { spare } = known;
    known.spare = null;
    return spare ?? this.#encode(commands);
  }

  get canWorkAhead() {
    return this.#spent.size > 0;
  }

  workAhead() {
    for (const known of this.#spent) known.spare = this.#encode(known.commands);
    this.#spent.clear();
  }

  forget() {
    this.#known = [];
    this.#spent.clear();
  }

  /** @param {Command[]} commands */
  #encode(commands) {
    const encoder = this.gpu.createCommandEncoder();
    /** @type {GPUComputePassEncoder | null} */
    let pass = null;
    /** @type {GPUComputePipeline | null} */
    let current = null;
    for (const command of commands) {
      if (command[0] !== "dispatch" || command[7]) {
        pass?.end();
        pass = current = null;
      }
      if (command[0] === "dispatch") {
        const [, pipeline, group, x, y, z, times, timestampWrites] = command;
        pass ??= timestampWrites
          ? encoder.beginComputePass({ timestampWrites })
          : encoder.beginComputePass();
        if (pipeline !== current) pass.setPipeline((current = pipeline));
        pass.setBindGroup(0, group);
        for (let i = 0; i < times; i++) pass.dispatchWorkgroups(x, y, z);
        if (!timestampWrites) continue;
        pass.end();
        pass = current = null;
      } else Reflect.apply(encoder[command[0]], encoder, command.slice(1));
    }
    pass?.end();
    return encoder.finish();
  }
}

/** @param {Command[]} a @param {Command[]} b */
function same(a, b) {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++)
    for (let j = 0; j < a[i].length; j++) if (a[i][j] !== b[i][j]) return false;
  return true;
}
