// One sample of a job, for an engine that is driven from JavaScript. workload.py is its twin.

import { dispatchCount, idle } from "./meter.js";

/**
 * @typedef {{type: string, dims: readonly number[], data: any}} HostTensor
 * @typedef {Record<string, any>} Tensors
 * @typedef {object} Runner
 * @property {(feeds: Tensors) => Promise<Tensors>} run Leaves the job's `keep` on the GPU.
 * @property {(tensor: HostTensor) => Promise<any>} upload
 * @property {(tensor: any) => Promise<HostTensor>} download
 * @property {(tensor: any) => void} release
 * @property {boolean} [queues] Whether runs may overlap. The peer's return before the GPU is done.
 */

/** @type {Record<string, any>} */
export const ARRAYS = {
  float32: Float32Array,
  float16: Reflect.get(globalThis, "Float16Array"),
  int64: BigInt64Array,
  bool: Uint8Array,
};

/**
 * @param {any} job
 * @param {ArrayBuffer} bytes
 * @returns {Tensors[]}
 */
export function readFeeds(job, bytes) {
  return job.feeds.map((/** @type {Tensors} */ set) =>
    mapValues(set, ({ type, dims, offset, size }) => {
      return { type, dims, data: new ARRAYS[type](bytes, offset, size) };
    }),
  );
}

/**
 * @param {Tensors} record
 * @param {(value: any, name: string) => any} change
 * @returns {Tensors}
 */
export function mapValues(record, change) {
  return Object.fromEntries(
    Object.entries(record).map(([key, value]) => [key, change(value, key)]),
  );
}

export class Workload {
  /**
   * @param {any} job
   * @param {Tensors[]} feeds
   * @param {Runner} runner
   */
  constructor(job, feeds, runner) {
    this.job = job;
    this.feeds = feeds;
    this.runner = runner;
    /** @type {Tensors} The latest outputs. */
    this.outputs = {};
  }

  /** Runs once. Inputs that are to stay on the GPU go there first. */
  async first() {
    if (this.job.inFlight) {
      const resident = { ...this.feeds[0] };
      for (const name in resident) resident[name] = await this.runner.upload(resident[name]);
      this.feeds = Array(this.job.inFlight).fill(resident);
    }
    const start = performance.now();
    await this.#run(this.feeds[0]);
    await idle();
    return { first_ms: performance.now() - start };
  }

  /** The milliseconds and dispatches of one run, as a mean over one pass through the job. */
  async sample() {
    const { tokens, keep, inFlight } = this.job;
    if (tokens.length) await this.#run(this.feeds[0]);
    const [start, dispatches] = [performance.now(), dispatchCount()];
    if (tokens.length) await this.#decode();
    else if (inFlight && this.runner.queues) await this.#runTogether();
    else for (const feeds of this.feeds) await this.#run(feeds);
    if (inFlight || keep.includes(this.job.result)) await idle();
    const runs = tokens.length || this.feeds.length;
    return [(performance.now() - start) / runs, (dispatchCount() - dispatches) / runs];
  }

  /**
   * At least one sample, and more until the time is up. Those that end in the first third are
   * dropped, while the GPU's clocks rise.
   * @param {number} milliseconds
   */
  async samples(milliseconds) {
    const [samples, start] = [[], performance.now()];
    for (let spent = 0; spent < milliseconds || !samples.length;) {
      const [sample] = await this.sample();
      spent = performance.now() - start;
      if (spent >= milliseconds / 3) samples.push(sample);
    }
    return samples;
  }

  /** @param {number[]} indices */
  async result(indices) {
    const { result, keep } = this.job;
    const output = this.outputs[result];
    const { dims, type, data } = keep.includes(result)
      ? await this.runner.download(output)
      : output;
    const values = new ARRAYS[type](data.buffer, data.byteOffset, data.length);
    return { shape: dims, sample: indices.map((index) => values[index]) };
  }

  /** @param {Tensors} feeds */
  async #run(feeds) {
    for (const name of this.job.keep)
      if (this.outputs[name]) this.runner.release(this.outputs[name]);
    this.outputs = await this.runner.run(feeds);
  }

  async #runTogether() {
    const { result } = this.job;
    const all = await Promise.all(this.feeds.map((feeds) => this.runner.run(feeds)));
    for (const outputs of [this.outputs, ...all.slice(0, -1)]) this.runner.release(outputs[result]);
    this.outputs = all[all.length - 1];
  }

  async #decode() {
    const feeds = { ...this.feeds[0] };
    let length = feeds.input_ids.dims[1];
    for (const [step, token] of this.job.tokens.entries()) {
      const spent = [];
      for (const name of this.job.keep) {
        const past = name.replace("present", "past_key_values");
        // The encoder's keys and values come from the prompt; later steps return dummies.
        if (step && name.includes(".encoder.")) spent.push(this.outputs[name]);
        else {
          if (step) spent.push(feeds[past]);
          feeds[past] = this.outputs[name];
        }
      }
      spent.forEach(this.runner.release);
      feeds.input_ids = row([token]);
      if (feeds.position_ids) feeds.position_ids = row([length]);
      length += 1;
      if (feeds.attention_mask) feeds.attention_mask = row(Array(length).fill(1));
      if (feeds.use_cache_branch) feeds.use_cache_branch = CACHED;
      this.outputs = await this.runner.run(feeds);
    }
    for (const name of this.job.keep) {
      this.runner.release(feeds[name.replace("present", "past_key_values")]);
    }
  }
}

const CACHED = { type: "bool", dims: [1], data: Uint8Array.of(1) };

/** @param {number[]} values */
function row(values) {
  return {
    type: "int64",
    dims: [1, values.length],
    data: BigInt64Array.from(values, BigInt),
  };
}
