// GPU time for each dispatch, from timestamp queries.

import { OnnxideError } from "../../common/errors.js";
import { Store } from "./pool.js";

const QUERIES = 4096;

/** @typedef {{kernel: string, nodes: string[], start: number, milliseconds: number}} Timing */

export class Profiler {
  /** @type {import("../plan/format.js").Dispatch[]} */
  #steps = [];
  /** @type {GPUQuerySet[]} */
  #sets = [];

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

  /** @returns {Promise<Timing[]>} */
  async finish() {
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
