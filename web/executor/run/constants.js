// A session's weights and other constants, on the GPU.

import { takeBreak } from "../../common/breaks.js";
import { OnnxideError } from "../../common/errors.js";
import { Store } from "../gpu/pool.js";

const UPLOAD_WINDOW = 64 << 20;
/** A browser blocks the thread that gets several times this far ahead of its GPU process. */
const HANDOVER_WINDOW = 4 << 20;

export class Constants {
  /** @type {Map<number, Store>} */
  stores = new Map();
  #unconfirmed = 0;
  #unacknowledged = 0;
  /** Settles when the GPU's process has taken the window before this one. @type {Promise<OnnxideError | null> | null} */
  #acknowledged = null;
  #closed = false;

  /** @param {import("../gpu/device.js").Device} device */
  constructor(device) {
    this.device = device;
  }

  /** @param {number} id @param {number} byteLength */
  create(id, byteLength) {
    if (this.#closed) throw new OnnxideError("closed", "the session was closed");
    this.delete(id);
    const store = new Store(this.device, byteLength);
    store.used = byteLength;
    this.stores.set(id, store);
    return store;
  }

  /** @param {number} id */
  get(id) {
    const store = this.stores.get(id);
    if (!store) throw new OnnxideError("closed", `the session no longer holds constant ${id}`);
    return store;
  }

  /**
   * Upload a piece. It waits now and then, so that queued writes do not pile up in memory.
   * @param {number} id @param {number} offset @param {Uint8Array} bytes
   */
  async write(id, offset, bytes) {
    const store = this.get(id);
    this.device.checked("validation", () => this.device.stream.write(store, offset, bytes));
    this.#unconfirmed += bytes.length;
    this.#unacknowledged += bytes.length;
    if (this.#unconfirmed > UPLOAD_WINDOW) await this.confirm();
    else if (this.#unacknowledged >= HANDOVER_WINDOW) await this.#keepPace();
    await takeBreak();
  }

  async #keepPace() {
    const earlier = this.#acknowledged;
    this.#unacknowledged = 0;
    this.#acknowledged = this.device.settled();
    const error = earlier && (await this.device.whileAlive(earlier));
    if (error) throw error;
  }

  /** Wait for the uploads so far, and raise if any failed. */
  async confirm() {
    const { device } = this;
    this.#unconfirmed = 0;
    const done = device.stream.waiter.hasten(
      device.gpu.queue.onSubmittedWorkDone().catch(() => {}),
    );
    const checks = Promise.all([this.#acknowledged, device.settled(), done]);
    this.#acknowledged = null;
    const [earlier, latest] = await device.whileAlive(checks);
    if (earlier || latest) throw earlier ?? latest;
  }

  /** @param {number} id */
  async read(id) {
    const store = this.get(id);
    if (!store.used) return new Uint8Array();
    const download = this.device.stream.download([{ store, bytes: store.used }]);
    this.device.stream.submit();
    try {
      await download.ready;
      return download.views()[0].slice();
    } finally {
      download.close();
    }
  }

  /** @param {number} id */
  delete(id) {
    this.stores.get(id)?.release();
    this.stores.delete(id);
  }

  /** Free them all, and refuse any that a load still under way would add. */
  close() {
    this.#closed = true;
    for (const id of this.stores.keys()) this.delete(id);
  }
}
