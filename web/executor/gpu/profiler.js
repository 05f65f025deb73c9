// GPU time for each dispatch, from timestamp queries, and the time of each node on the CPU.

import { OnnxideError } from "../../common/errors.js";
import { Store } from "./pool.js";

const QUERIES = 4096;

/** @typedef {{kernel: string, nodes: string[], start: number, milliseconds: number}} Timing */

export class Profiler {
  /** @type {import("../plan/format.js").Dispatch[]} */
  #steps = [];
  /** @type {GPUQuerySet[]} */
  #sets = [];
  /** By how many dispatches came before. @type {Map<number, Omit<Timing, "start">[]>} */
  #onCpu = new Map();

  /** @param {import("./device.js").Device} device */
  constructor(device) {
    if (!device.features.includes("timestamp-query"))
      throw new OnnxideError(
        "unsupported",
        "profiling needs the timestamp-query feature, which this device lacks",
      );
    this.device = device;
  }

  /** Where the times of one dispatch go. @param {import("../plan/format.js").Dispatch} step */
  begin(step) {
    const first = (2 * this.#steps.length) % QUERIES;
    if (!first)
      this.#sets.push(this.device.gpu.createQuerySet({ type: "timestamp", count: QUERIES }));
    this.#steps.push(step);
    const querySet = this.#sets[this.#sets.length - 1];
    return { querySet, beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 };
  }

  /** @param {import("../plan/format.js").Request} request @param {number} milliseconds */
  addCpu({ label = "cpu", nodes = [] }, milliseconds) {
    const earlier = this.#onCpu.get(this.#steps.length) ?? [];
    earlier.push({ kernel: label, nodes, milliseconds });
    this.#onCpu.set(this.#steps.length, earlier);
  }

  /** The two clocks are unrelated, so a CPU node starts where the work before it ended. */
  async finish() {
    const dispatches = await this.#gpuTimes();
    /** @type {Timing[]} */
    const timings = [];
    let [end, shift] = [0, 0];
    for (let i = 0; i <= dispatches.length; i++) {
      const onCpu = this.#onCpu.get(i);
      for (const timing of onCpu ?? []) {
        timings.push({ ...timing, start: end });
        end += timing.milliseconds;
      }
      const dispatch = dispatches[i];
      if (!dispatch) break;
      if (onCpu) shift = Math.max(shift, end - dispatch.start);
      timings.push({ ...dispatch, start: dispatch.start + shift });
      end = dispatch.start + shift + dispatch.milliseconds;
    }
    return timings;
  }

  /** @returns {Promise<Timing[]>} */
  async #gpuTimes() {
    const { device } = this;
    if (!this.#steps.length) return [];
    const resolved = device.createBuffer(
      QUERIES * 8,
      GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC,
    );
    const store = new Store(device, this.#steps.length * 16);
    this.#sets.forEach((set, i) => {
      const count = Math.min(QUERIES, 2 * this.#steps.length - i * QUERIES);
      device.stream.add(["resolveQuerySet", set, 0, count, resolved, 0]);
      for (const { buffer, offset, length, done } of store.pieces(i * QUERIES * 8, count * 8))
        device.stream.add(["copyBufferToBuffer", resolved, done, buffer, offset, length]);
    });
    const download = device.stream.download([{ store, bytes: this.#steps.length * 16 }]);
    device.stream.submit();
    try {
      await download.ready;
      const times = new BigInt64Array(download.views()[0].slice().buffer);
      return this.#steps.map(({ label, nodes }, i) => ({
        kernel: label,
        nodes,
        start: Number(times[2 * i] - times[0]) / 1e6,
        milliseconds: Math.max(Number(times[2 * i + 1] - times[2 * i]), 0) / 1e6,
      }));
    } finally {
      download.close();
      store.release();
      device.destroyBuffer(resolved);
      this.close();
    }
  }

  close() {
    for (const set of this.#sets.splice(0)) this.device.stream.afterSubmit(() => set.destroy());
  }
}
