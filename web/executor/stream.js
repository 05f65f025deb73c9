// A device's commands, gathered into submits, and the readbacks that wait for them.

import { Encoder } from "./commands.js";
import { OnnxideError } from "./errors.js";
import { sizeClass } from "./pool.js";

/** @typedef {import("./device.js").Device} Device */
/** @typedef {import("./pool.js").Store} Store */

const SMALL_STAGING = 1 << 16;
const IDLE_STAGING = 4;

/** @param {number} bytes */
const wholeWords = (bytes) => Math.ceil(bytes / 4) * 4;

/** A buffer that results are copied to and read from. */
class Staging {
  filled = 0;
  readers = 0;
  broken = false;
  /** @type {ArrayBuffer | null} */
  memory = null;
  /** Settles when `memory` can be read. */
  mapped = /** @type {Promise<unknown>} */ (Promise.resolve());

  /** @param {Device} device @param {number} size */
  constructor(device, size) {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    this.buffer = device.createBuffer(size, usage, () => (this.broken = true));
    this.size = size;
  }
}

/**
 * Bytes on their way to the host. `views` are valid from when `ready` resolves until `close`.
 * @typedef {{ready: Promise<Uint8Array[]>, close(): void}} Download
 */

export class Stream {
  /** What the next submit will hold. @type {import("./commands.js").Command[]} */
  #commands = [];
  #encoder;
  /** Staging buffers that the open commands copy into. @type {Staging[]} */
  #filling = [];
  /** @type {Staging[]} */
  #idle = [];
  /** @type {(() => void)[]} */
  #afterSubmit = [];
  /** @type {Download | null} */
  #fence = null;
  /** Dispatches and arithmetic operations since the last submit. */
  dispatches = 0;
  work = 0;

  /** @param {Device} device */
  constructor(device) {
    this.device = device;
    this.#encoder = new Encoder(device.gpu);
  }

  /** @param {import("./commands.js").Command} command */
  add(command) {
    this.#commands.push(command);
  }

  /** Run `action` once the open commands, which may use a buffer, have been submitted. @param {() => void} action */
  afterSubmit(action) {
    if (this.#commands.length) this.#afterSubmit.push(action);
    else action();
  }

  submit() {
    const commands = this.#commands;
    if (!commands.length) return;
    const { device } = this;
    this.#commands = [];
    device.checked("validation", () => device.gpu.queue.submit([this.#encoder.finish(commands)]));
    device.counters.submits++;
    this.dispatches = this.work = 0;
    for (const staging of this.#filling.splice(0)) {
      device.counters.readbacks++;
      staging.mapped = staging.buffer.mapAsync(GPUMapMode.READ, 0, staging.filled).then(() => {
        staging.memory = staging.buffer.getMappedRange(0, staging.filled);
      });
    }
    for (const action of this.#afterSubmit.splice(0)) action();
  }

  /** Submit, when there is nothing else to do but wait for the GPU. */
  submitAndWorkAhead() {
    this.submit();
    if (this.#encoder.canWorkAhead)
      this.device.checked("validation", () => this.#encoder.workAhead());
  }

  /** Drop what was encoded ahead: an error may have left it invalid. */
  forget() {
    this.#encoder.forget();
  }

  /** @param {GPUBuffer} buffer @param {number} offset @param {Uint8Array | Uint32Array} data */
  writeBuffer(buffer, offset, data) {
    // A queue write lands before the next submit, so earlier commands have to go first.
    this.submit();
    const { device } = this;
    device.checked("validation", () =>
      device.gpu.queue.writeBuffer(buffer, offset, /** @type {any} */ (data)),
    );
  }

  /** @param {Store} store @param {number} offset @param {Uint8Array} bytes */
  write(store, offset, bytes) {
    for (const piece of store.pieces(offset, bytes.length)) {
      const aligned = piece.length - (piece.length % 4);
      const data = bytes.subarray(piece.done, piece.done + piece.length);
      if (aligned) this.writeBuffer(piece.buffer, piece.offset, data.subarray(0, aligned));
      if (aligned < piece.length) {
        const tail = new Uint8Array(4);
        tail.set(data.subarray(aligned));
        this.writeBuffer(piece.buffer, piece.offset + aligned, tail);
      }
    }
  }

  /** @param {Store} source @param {Store} target @param {number} offset Into `target`. @param {number} bytes */
  copy(source, target, offset, bytes) {
    for (const from of source.pieces(0, wholeWords(bytes)))
      for (const to of target.pieces(offset + from.done, from.length))
        this.add([
          "copyBufferToBuffer",
          from.buffer,
          from.offset + to.done,
          to.buffer,
          to.offset,
          to.length,
        ]);
  }

  /** @param {Store} store @param {number} bytes */
  clear(store, bytes) {
    for (const piece of store.pieces(0, wholeWords(bytes)))
      this.add(["clearBuffer", piece.buffer, piece.offset, piece.length]);
  }

  /**
   * Copy the start of each store to the host, with as few mappings as will hold them. It happens
   * at the next submit, and also reports every error of the commands before it.
   * @param {{store: Store, bytes: number}[]} ranges At least one byte in all.
   * @returns {Download}
   */
  download(ranges) {
    let left = ranges.reduce((total, { bytes }) => total + wholeWords(bytes) + 8, 0);
    /** @type {Set<Staging>} */
    const stagings = new Set();
    const places = ranges.map(({ store, bytes }) =>
      Array.from(store.pieces(0, wholeWords(bytes)), ({ buffer, offset, length }) => {
        const staging = this.#stagingFor(length, left);
        const start = Math.ceil(staging.filled / 8) * 8;
        this.add(["copyBufferToBuffer", buffer, offset, staging.buffer, start, length]);
        staging.filled = start + length;
        left -= length;
        this.device.counters.readback_bytes += length;
        if (!stagings.has(staging)) staging.readers++;
        stagings.add(staging);
        return { staging, start, length };
      }),
    );
    // The submit may lie inside a wider error scope, which has closed by the time `then` runs.
    const ready = new Promise((resolve) => this.afterSubmit(() => resolve(null)))
      .then(() => this.#arrival([...stagings], this.device.settled()))
      .then(() => places.map((pieces, i) => join(pieces).subarray(0, ranges[i].bytes)));
    return { ready, close: () => this.#close([...stagings], ready) };
  }

  /**
   * A download of nothing, which only waits for the commands so far and reports their errors. All
   * that are asked for before a submit share one mapping.
   * @param {Store} store Any buffer.
   * @returns {Download}
   */
  fence(store) {
    if (!this.#fence) {
      const { ready, close } = this.download([{ store, bytes: 4 }]);
      this.#fence = { ready: ready.then(() => []), close() {} };
      this.afterSubmit(() => (this.#fence = null));
      ready.then(close, close);
    }
    return this.#fence;
  }

  /** @param {Staging[]} stagings @param {Promise<OnnxideError | null>} errors */
  async #arrival(stagings, errors) {
    const outcomes = await Promise.allSettled(stagings.map((staging) => staging.mapped));
    const failed = outcomes.find((outcome) => outcome.status === "rejected");
    const error = (await errors) ?? this.device.loss;
    if (error) throw error;
    if (failed) throw await this.device.explain(failed.reason);
  }

  /** @param {number} length @param {number} wanted The bytes of this download that are still to place. */
  #stagingFor(length, wanted) {
    const open = this.#filling.at(-1);
    if (open && open.filled + 8 + length <= open.size) return open;
    const size = Math.min(sizeClass(Math.max(wanted, SMALL_STAGING)), this.device.pageBytes);
    const position = this.#idle.findLastIndex((each) => each.size >= size && each.size <= 2 * size);
    const staging =
      position < 0 ? new Staging(this.device, size) : this.#idle.splice(position, 1)[0];
    this.#filling.push(staging);
    return staging;
  }

  /** @param {Staging[]} stagings @param {Promise<unknown>} ready */
  #close(stagings, ready) {
    const recycle = () => {
      for (const staging of stagings) {
        if (--staging.readers > 0) continue;
        const reusable = staging.memory && !staging.broken;
        if (staging.memory) staging.buffer.unmap();
        staging.memory = null;
        staging.filled = 0;
        if (reusable) this.#idle.push(staging);
        else this.device.destroyBuffer(staging.buffer);
      }
      this.trim(this.device.sessions ? IDLE_STAGING : 0);
    };
    ready.then(recycle, recycle);
  }

  trim(keep = 0) {
    while (this.#idle.length > keep)
      this.device.destroyBuffer(/** @type {Staging} */ (this.#idle.shift()).buffer);
  }
}

/** @param {{staging: Staging, start: number, length: number}[]} pieces */
function join(pieces) {
  const views = pieces.map(({ staging, start, length }) => {
    if (!staging.memory) throw new OnnxideError("device", "a result could not be mapped");
    return new Uint8Array(staging.memory, start, length);
  });
  if (views.length === 1) return views[0];
  const whole = new Uint8Array(views.reduce((total, view) => total + view.length, 0));
  views.reduce((offset, view) => (whole.set(view, offset), offset + view.length), 0);
  return whole;
}
