// A kept tensor's contents for callers that cannot wait: onnxruntime's `data` is a plain property.

import { byteLength, elementType, toRowMajor } from "../common/values.js";
import { cannotPresent } from "../executor/gpu/pictures/canvas.js";

/** @import { Device, GpuTensor } from "../npm/onnxide.js" */
/** @import { Store } from "../executor/gpu/pool.js" */

const [WIDTH, MOST_ROWS] = [256, 4096];
const ROW_BYTES = 4 * WIDTH;

/** @type {WeakMap<Device, boolean>} */
const verdicts = new WeakMap();

/** Some browsers add noise to what a canvas gives, against fingerprinting. @param {Device} device */
export function canReadAtOnce(device) {
  if (!verdicts.has(device)) verdicts.set(device, !cannotPresent(device) && readsExactly(device));
  return Boolean(verdicts.get(device));
}

/** @param {Device} device */
function readsExactly(device) {
  const data = Uint8Array.from({ length: 4 * ROW_BYTES }, (_, i) => 167 * i + (i >> 8));
  const kept = device.tensor({ type: "uint8", dims: [data.length], data });
  try {
    return String(readAtOnce(kept)) === String(data);
  } catch {
    return false;
  } finally {
    kept.close();
  }
}

/** @param {GpuTensor} kept @returns {import("../common/values.js").Tensor & {store: Store}} */
const inside = (kept) => /** @type {any} */ (kept.constructor).unwrap(kept);

/** Its elements, after blocking on the GPU. @param {GpuTensor} kept */
export function readAtOnce(kept) {
  const tensor = inside(kept);
  const { store } = tensor;
  const bytes = new Uint8Array(Math.ceil(byteLength(tensor) / 4) * 4);
  store.device.stream.submit();
  for (let start = 0; start < bytes.length; start += ROW_BYTES * MOST_ROWS) {
    const part = bytes.subarray(start, start + ROW_BYTES * MOST_ROWS);
    for (const { buffer, offset, length, done } of store.pieces(start, part.length))
      throughCanvas(store.device.gpu, buffer, offset, part.subarray(done, done + length));
  }
  const ordered = toRowMajor(tensor, bytes.subarray(0, byteLength(tensor))).slice();
  return new (elementType(tensor.type).array)(ordered.buffer);
}

/**
 * WebGPU maps a buffer only asynchronously, but a canvas can be read at once. An opaque one keeps
 * three bytes of each pixel exactly, and a translucent one the fourth.
 * @param {GPUDevice} device @param {GPUBuffer} buffer @param {number} offset @param {Uint8Array} into
 */
function throughCanvas(device, buffer, offset, into) {
  const [rows, rest] = [Math.floor(into.length / ROW_BYTES), (into.length % ROW_BYTES) / 4];
  const height = rows + Math.sign(rest);
  /** @param {GPUCanvasAlphaMode} alphaMode */
  const pixels = (alphaMode) => {
    const canvas = new OffscreenCanvas(WIDTH, height);
    const context = /** @type {GPUCanvasContext} */ (canvas.getContext("webgpu"));
    context.configure({ device, format: "rgba8unorm", usage: GPUTextureUsage.COPY_DST, alphaMode });
    const texture = context.getCurrentTexture();
    const encoder = device.createCommandEncoder();
    /** @param {number} y @param {number[]} size */
    const copy = (y, size) =>
      encoder.copyBufferToTexture(
        { buffer, offset: offset + y * ROW_BYTES, bytesPerRow: ROW_BYTES },
        { texture, origin: [0, y] },
        size,
      );
    if (rows) copy(0, [WIDTH, rows]);
    if (rest) copy(rows, [rest, 1]);
    device.queue.submit([encoder.finish()]);
    const flat = /** @type {OffscreenCanvasRenderingContext2D} */ (
      new OffscreenCanvas(WIDTH, height).getContext("2d", { willReadFrequently: true })
    );
    flat.drawImage(canvas, 0, 0);
    context.unconfigure();
    return flat.getImageData(0, 0, WIDTH, height).data;
  };
  into.set(pixels("opaque").subarray(0, into.length));
  const translucent = pixels("premultiplied");
  for (let i = 3; i < into.length; i += 4) into[i] = translucent[i];
}
