// A device's commands, gathered into submits, and the readbacks that wait for them.

import { Arrival, Download, Staging } from "./readback.js";
import { Encoder } from "./commands.js";
import { sizeClass } from "./pool.js";
import { PIECE, Uploads } from "./uploads.js";
import { Waiter } from "./waiting.js";

/** @typedef {import("./device.js").Device} Device */
/** @typedef {import("./pool.js").Store} Store */

const SMALL_STAGING = 1 << 16;
/** How many staging buffers wait for another use. A new one takes longer than a small run. */
const [IDLE_LARGE_STAGING, IDLE_SMALL_STAGING] = [4, 64];
/** While the GPU is busy, short runs share submits: first of this many dispatches, then of more. */
const FIRST_SHARED = 12;

/** @param {number} bytes */
const wholeWords = (bytes) => Math.ceil(bytes / 4) * 4;

export class Stream {
  /** What the next submit will hold. @type {import("./commands.js").Command[]} */
  #commands = [];
  #encoder;
  #uploads;
  /** What the open commands bring back. @type {Arrival | null} */
  #arrival = null;
  /** The latest that was submitted. @type {Arrival | null} */
  #awaited = null;
  /** @type {Staging[]} */
  #idleSmall = [];
  /** @type {Staging[]} */
  #idleLarge = [];
  /** @type {(() => void)[]} */
  #afterSubmit = [];
  #submitIsDue = false;
  #shared = FIRST_SHARED;
  /** Bytes written since the last submit. */
  #unsent = 0;
  /** Dispatches and arithmetic operations since the last submit. */
  dispatches = 0;
  work = 0;

  /** @param {Device} device */
  constructor(device) {
    this.device = device;
    this.#encoder = new Encoder(device.gpu);
    this.#uploads = new Uploads(device);
    this.waiter = new Waiter(device);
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
    if (!commands.length && !this.#arrival) return;
    const { device } = this;
    this.#commands = [];
    device.checked("validation", () => device.gpu.queue.submit([this.#encoder.finish(commands)]));
    device.counters.submits++;
    this.dispatches = this.work = this.#unsent = 0;
    const arrival = this.#arrival;
    this.#arrival = null;
    if (arrival) (this.#awaited = arrival).receive();
    if (this.#afterSubmit.length) for (const action of this.#afterSubmit.splice(0)) action();
  }

  /** Whether all that was awaited has arrived. */
  get isIdle() {
    return this.#awaited?.isOver ?? true;
  }

  /** Submit now if the GPU is idle, or else along with the runs that the caller goes on to queue. */
  submitSoon() {
    if (this.isIdle) return this.submitAndWorkAhead();
    if (this.dispatches >= this.#shared) {
      this.#shared *= 2;
      this.submit();
    }
    if (this.#submitIsDue) return;
    this.#submitIsDue = true;
    Promise.resolve().then(() => {
      this.#submitIsDue = false;
      this.#shared = FIRST_SHARED;
      this.submitAndWorkAhead();
    });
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

  /**
   * A browser hands uploads to the GPU's process through shared memory. Pieces reuse that memory,
   * where a large write maps more, and one is taken out while the next is put in.
   * @param {GPUBuffer} buffer @param {number} offset @param {Uint8Array | Uint32Array} data
   * @param {boolean} [recurs] Whether later runs will upload as much.
   */
  writeBuffer(buffer, offset, data, recurs) {
    // A queue write lands before the next submit, so earlier commands have to go first.
    this.submit();
    const { device } = this;
    const { queue } = device.gpu;
    device.checked("validation", () => {
      for (let done = 0; done < data.byteLength; done += PIECE) {
        const size = Math.min(data.byteLength - done, PIECE);
        const piece = new Uint8Array(data.buffer, data.byteOffset + done, size);
        if (recurs && size === PIECE && this.#uploads.send(buffer, offset + done, piece)) continue;
        queue.writeBuffer(buffer, offset + done, data.buffer, piece.byteOffset, size);
        if ((this.#unsent += size) < PIECE) continue;
        queue.submit([]);
        this.#unsent = 0;
      }
    });
  }

  /** @param {Store} store @param {number} offset @param {Uint8Array} bytes @param {boolean} [recurs] */
  write(store, offset, bytes, recurs) {
    for (const piece of store.pieces(offset, bytes.length)) {
      const aligned = piece.length - (piece.length % 4);
      const data = bytes.subarray(piece.done, piece.done + piece.length);
      if (aligned) this.writeBuffer(piece.buffer, piece.offset, data.subarray(0, aligned), recurs);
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
   * @param {{store: Store, bytes: number}[]} ranges
   */
  download(ranges) {
    const arrival = (this.#arrival ??= new Arrival(this.device));
    let left = 0;
    for (const { bytes } of ranges) left += wholeWords(bytes) + 8;
    /** @param {{store: Store, bytes: number}} range */
    const place = ({ store, bytes }) => {
      const pieces = store.pieces(0, wholeWords(bytes)).map(({ buffer, offset, length }) => {
        const staging = this.#stagingFor(arrival.stagings, length, left);
        const start = Math.ceil(staging.filled / 8) * 8;
        this.add(["copyBufferToBuffer", buffer, offset, staging.buffer, start, length]);
        staging.filled = start + length;
        left -= length;
        this.device.counters.readback_bytes += length;
        return { staging, start, length };
      });
      return { bytes, pieces };
    };
    return new Download(arrival, ranges.map(place));
  }

  /** @param {Staging[]} filling @param {number} length @param {number} wanted The bytes of this download that are still to place. */
  #stagingFor(filling, length, wanted) {
    const open = filling.at(-1);
    if (open && open.filled + 8 + length <= open.size) return open;
    const size = Math.min(sizeClass(Math.max(wanted, SMALL_STAGING)), this.device.pageBytes);
    const idle = size <= SMALL_STAGING ? this.#idleSmall : this.#idleLarge;
    const position = idle.findLastIndex((each) => each.size >= size && each.size <= 2 * size);
    const staging = position < 0 ? new Staging(this.device, size) : idle.splice(position, 1)[0];
    filling.push(staging);
    return staging;
  }

  /** @param {Staging[]} stagings Those of an arrival that nobody reads any more. */
  recycle(stagings) {
    for (const staging of stagings) {
      const reusable = staging.memory && !staging.broken;
      if (staging.memory) staging.buffer.unmap();
      staging.memory = null;
      staging.filled = 0;
      if (reusable) this.#keep(staging);
      else this.device.destroyBuffer(staging.buffer);
    }
    if (!this.device.sessions) this.trim();
  }

  /** @param {Staging} staging */
  #keep(staging) {
    const isSmall = staging.size <= SMALL_STAGING;
    const idle = isSmall ? this.#idleSmall : this.#idleLarge;
    if (idle.push(staging) > (isSmall ? IDLE_SMALL_STAGING : IDLE_LARGE_STAGING))
      this.device.destroyBuffer(/** @type {Staging} */ (idle.shift()).buffer);
  }

  trim() {
    this.#uploads.trim();
    for (const { buffer } of [...this.#idleSmall.splice(0), ...this.#idleLarge.splice(0)])
      this.device.destroyBuffer(buffer);
  }
}
