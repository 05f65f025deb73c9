// Counted GPU buffers, and the pool that recycles them.

/** @typedef {import("./device.js").Device} Device */

const IDLE_BYTES = 256 << 20;
const IDLE_STORES = 256;
let nextId = 0;

/** One logical buffer. Past the size of a binding it is split into pages. */
export class Store {
  id = nextId++;
  references = 1;
  /** The bytes in use. An append may go on in place from here, and from nowhere else. */
  used = 0;
  /** Set when its allocation turns out to have failed. */
  broken = false;
  /** @type {GPUBuffer[]} */
  pages = [];

  /** @param {Device} device @param {number} bytes @param {Pool | null} pool Where it goes when released. */
  constructor(device, bytes, pool = null) {
    this.device = device;
    this.pool = pool;
    this.capacity = Math.max(Math.ceil(bytes / 16) * 16, 16);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    for (let start = 0; start < this.capacity; start += device.pageBytes) {
      const size = Math.min(this.capacity - start, device.pageBytes);
      this.pages.push(device.createBuffer(size, usage, () => (this.broken = true)));
    }
  }

  retain() {
    this.references++;
    return this;
  }

  release() {
    if (--this.references > 0) return;
    if (this.pool && !this.broken && this.device.sessions && !this.device.loss)
      this.pool.recycle(this);
    else this.destroy();
  }

  destroy() {
    for (const page of this.pages.splice(0)) this.device.destroyBuffer(page);
  }

  /**
   * The pieces of a range of bytes, page by page.
   * @param {number} offset @param {number} length
   */
  pieces(offset, length) {
    const { pageBytes } = this.device;
    const pieces = [];
    for (let done = 0; done < length;) {
      const start = (offset + done) % pageBytes;
      const size = Math.min(length - done, pageBytes - start);
      const buffer = this.pages[Math.floor((offset + done) / pageBytes)];
      pieces.push({ buffer, offset: start, length: size, done });
      done += size;
    }
    return pieces;
  }
}

/** Sizes in four steps to a doubling, so that a shape that grows rarely allocates. @param {number} bytes */
export function sizeClass(bytes) {
  const step = 2 ** Math.max(Math.floor(Math.log2(bytes)) - 2, 8);
  return Math.max(Math.ceil(bytes / step), 1) * step;
}

export class Pool {
  /** Oldest first. @type {Store[]} */
  idle = [];
  idleBytes = 0;

  /** @param {Device} device */
  constructor(device) {
    this.device = device;
  }

  /** @param {number} bytes @param {number} [capacity] @param {Store} [preferred] Taken if idle, to reuse bind groups. */
  acquire(bytes, capacity = bytes, preferred) {
    const size = sizeClass(capacity);
    /** @param {Store} store */
    const fits = (store) => store.capacity >= size && store.capacity <= 2 * size && !store.broken;
    let position =
      preferred?.references === 0 && fits(preferred) ? this.idle.indexOf(preferred) : -1;
    if (position < 0) position = this.idle.findLastIndex(fits);
    const store =
      position < 0 ? new Store(this.device, size, this) : this.idle.splice(position, 1)[0];
    if (position >= 0) this.idleBytes -= store.capacity;
    store.references = 1;
    store.used = bytes;
    return store;
  }

  /** @param {Store} store */
  recycle(store) {
    this.idle.push(store);
    this.idleBytes += store.capacity;
    // The newest few stay whatever their size: the next run will ask for just those.
    this.trim(() => this.idle.length > (this.idleBytes > IDLE_BYTES ? 4 : IDLE_STORES));
  }

  /** @param {() => boolean} excessive */
  trim(excessive = () => true) {
    while (this.idle.length && excessive()) {
      const store = /** @type {Store} */ (this.idle.shift());
      this.idleBytes -= store.capacity;
      store.destroy();
    }
  }
}
