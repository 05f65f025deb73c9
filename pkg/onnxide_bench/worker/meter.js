// Counts what an engine asks of WebGPU, by wrapping the API beneath it. Both are metered alike.

/** The engine that is charged for new buffers and devices. Only one works at a time. */
let owner = "";
/** @type {Map<string, {live: number, peak: number, device?: GPUDevice}>} */
const accounts = new Map();
/** @type {WeakMap<GPUBuffer, () => void>} */
const refunds = new WeakMap();
const collected = new FinalizationRegistry((/** @type {() => void} */ refund) => refund());

/** @param {string} engine */
export function account(engine) {
  const found = accounts.get(engine) ?? { live: 0, peak: 0 };
  accounts.set(engine, found);
  return found;
}

/** @param {string} engine */
export function charge(engine) {
  owner = engine;
}

/** Opens a new account for the working engine, so that a mode that failed does not count. */
export function reset() {
  accounts.set(owner, { live: 0, peak: 0, device: account(owner).device });
}

/** Resolves when the working engine's queue is empty. */
export async function idle() {
  // The JavaScript API may find all its buffers in the pool that Python's session filled.
  const device = account(owner).device ?? account("python").device;
  if (!device) throw new Error(`${owner} has not used the GPU`);
  await device.queue.onSubmittedWorkDone();
}

export function install() {
  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    const charged = account(owner);
    charged.device = this;
    // Mappable buffers are staging areas in host memory.
    if (!(descriptor.usage & (GPUBufferUsage.MAP_READ | GPUBufferUsage.MAP_WRITE))) {
      const refund = debit(charged, descriptor.size);
      refunds.set(buffer, refund);
      collected.register(buffer, refund);
    }
    return buffer;
  };
  const { destroy } = GPUBuffer.prototype;
  GPUBuffer.prototype.destroy = function () {
    refunds.get(this)?.();
    return destroy.call(this);
  };
}

/**
 * @param {{live: number, peak: number}} charged
 * @param {number} size
 */
function debit(charged, size) {
  charged.live += size;
  charged.peak = Math.max(charged.peak, charged.live);
  return () => {
    charged.live -= size;
    size = 0;
  };
}

/** Dispatches so far inside `counting`. */
let dispatches = 0;

/**
 * Counts submitted dispatches during `work` only, so that timed runs do not pay for the wrappers.
 * @template T
 * @param {() => Promise<T>} work
 */
export async function counting(work) {
  /** The count of each encoder, shared with its passes and its command buffer. */
  const counts = new WeakMap();
  /** @param {object} parent @param {object} child */
  const share = (parent, child) => {
    if (!counts.has(parent)) counts.set(parent, { dispatches: 0 });
    counts.set(child, counts.get(parent));
  };
  /** @param {object} pass */
  const add = (pass) => void (counts.has(pass) ? counts.get(pass).dispatches++ : dispatches++);
  const restorers = [
    watch(GPUCommandEncoder, "beginComputePass", share),
    watch(GPUCommandEncoder, "finish", share),
    watch(GPUComputePassEncoder, "dispatchWorkgroups", add),
    watch(GPUComputePassEncoder, "dispatchWorkgroupsIndirect", add),
    watch(GPUQueue, "submit", (_queue, _result, buffers) => {
      for (const buffer of buffers) dispatches += counts.get(buffer)?.dispatches ?? 0;
    }),
  ];
  try {
    return await work();
  } finally {
    for (const restore of restorers) restore();
  }
}

/**
 * Calls `after` on each call of a method, until the function that this gives is called.
 * @param {{prototype: any}} type
 * @param {string} name
 * @param {(self: any, result: any, ...args: any[]) => void} after
 */
function watch({ prototype }, name, after) {
  const original = prototype[name];
  prototype[name] = function (/** @type {unknown[]} */ ...args) {
    const result = original.apply(this, args);
    after(this, result, ...args);
    return result;
  };
  return () => void (prototype[name] = original);
}

export function dispatchCount() {
  return dispatches;
}
