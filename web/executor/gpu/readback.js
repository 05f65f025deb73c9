// What one submit brings back to the host: mapped results, or the errors of its commands.

import { OnnxideError } from "../../common/errors.js";

/** @typedef {import("./device.js").Device} Device */
/** @typedef {{staging: Staging, start: number, length: number}} Piece */

/** A buffer that results are copied to and read from. */
export class Staging {
  filled = 0;
  broken = false;
  /** @type {ArrayBuffer | null} */
  memory = null;

  /** @param {Device} device @param {number} size */
  constructor(device, size) {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    this.buffer = device.createBuffer(size, usage, () => (this.broken = true));
    this.size = size;
  }
}

export class Arrival {
  /** @type {Staging[]} */
  stagings = [];
  isOver = false;
  /** The downloads that are open, and the mapping itself. */
  #holders = 1;
  #failures;
  /** @type {(value?: unknown) => void} */
  #resolve = () => {};
  /** @type {(error: OnnxideError) => void} */
  #reject = () => {};

  /** @param {Device} device */
  constructor(device) {
    this.device = device;
    this.#failures = device.failures;
    /** Resolves when the stagings can be read, and no command so far has failed. */
    this.ready = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      // A run that has failed in another way no longer listens.
      this.#reject = (error) => (this.ready.catch(() => {}), reject(error));
    });
  }

  /** Call once its copies have been submitted. */
  async receive() {
    const { device, stagings } = this;
    device.watchers.add(this.#reject);
    device.counters.readbacks += stagings.length;
    let refusal;
    try {
      const maps = stagings.map(({ buffer, filled }) =>
        buffer.mapAsync(GPUMapMode.READ, 0, filled),
      );
      if (!maps.length) maps.push(device.gpu.queue.onSubmittedWorkDone());
      await device.stream.waiter.hasten(maps.length === 1 ? maps[0] : Promise.all(maps));
      for (const each of stagings) each.memory = each.buffer.getMappedRange(0, each.filled);
    } catch (cause) {
      refusal = cause;
    }
    let error = device.isSettled ? null : await device.settled();
    // Another arrival may have taken the report of an error in these commands.
    error ??= device.failures === this.#failures ? device.loss : device.failure;
    if (refusal) error ??= await device.explain(refusal);
    device.watchers.delete(this.#reject);
    this.isOver = true;
    if (error) this.#reject(error);
    else this.#resolve();
    this.release();
  }

  retain() {
    this.#holders++;
  }

  release() {
    if (--this.#holders === 0) this.device.stream.recycle(this.stagings);
  }
}

/** Bytes on their way to the host. */
export class Download {
  #arrival;
  #places;

  /** @param {Arrival} arrival @param {{bytes: number, pieces: Piece[]}[]} places */
  constructor(arrival, places) {
    arrival.retain();
    this.#arrival = arrival;
    this.#places = places;
    this.ready = arrival.ready;
  }

  /** Valid from when `ready` resolves until `close`. */
  views() {
    return this.#places.map(({ bytes, pieces }) => {
      if (pieces.length === 1) return view(pieces[0], bytes);
      const whole = new Uint8Array(bytes);
      let done = 0;
      for (const piece of pieces) {
        whole.set(view(piece, Math.min(piece.length, bytes - done)), done);
        done += piece.length;
      }
      return whole;
    });
  }

  close() {
    this.#arrival.release();
  }
}

/** @param {Piece} piece @param {number} bytes */
function view({ staging, start }, bytes) {
  if (!staging.memory) throw new OnnxideError("device", "a result could not be mapped");
  return new Uint8Array(staging.memory, start, bytes);
}
