// Large feeds go through buffers that stay mapped between runs. `writeBuffer` finds new memory for
// each piece on both sides of the browser, which takes a third of an upload's time.

export const PIECE = 1 << 20;
const MOST_PIECES = 64;

export class Uploads {
  /** Those that are mapped, and the others. @type {GPUBuffer[]} */
  #buffers = [];

  /** @param {import("./device.js").Device} device */
  constructor(device) {
    this.device = device;
  }

  /**
   * Send one whole piece, if a buffer is ready for it. If not, one will be the next time.
   * @param {GPUBuffer} target @param {number} offset @param {Uint8Array} bytes
   */
  send(target, offset, bytes) {
    const { device } = this;
    const ready = this.#buffers.find(({ mapState }) => mapState === "mapped");
    if (ready) {
      new Uint8Array(ready.getMappedRange()).set(bytes);
      ready.unmap();
      const encoder = device.gpu.createCommandEncoder();
      encoder.copyBufferToBuffer(ready, 0, target, offset, PIECE);
      device.gpu.queue.submit([encoder.finish()]);
    } else if (this.#buffers.length < MOST_PIECES)
      this.#buffers.push(
        device.createBuffer(PIECE, GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC),
      );
    else return false;
    // One that is destroyed meanwhile, or lost with its device, is never ready again.
    (ready ?? this.#buffers.at(-1))?.mapAsync(GPUMapMode.WRITE).catch(() => {});
    return Boolean(ready);
  }

  trim() {
    for (const buffer of this.#buffers.splice(0)) this.device.destroyBuffer(buffer);
  }
}
