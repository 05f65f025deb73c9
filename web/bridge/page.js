// Python's calls about the page: pictures, the page's own buffers, its support and its cache.

import { support } from "../executor/gpu/adapter.js";
import { copyToBuffer, keepCopy } from "../executor/gpu/pictures/buffers.js";
import { drawTensor } from "../executor/gpu/pictures/draw.js";
import { tensorFromImage } from "../executor/gpu/pictures/from_image.js";
import { cachedFiles, clearCache } from "../loader/store.js";
import { deviceById } from "./devices.js";
import { keep, keptTensor } from "./marshal.js";

/** Hand a new tensor over to Python. @param {import("../common/values.js").Tensor} tensor */
function handOver(tensor) {
  const handle = keep(tensor);
  tensor.store?.release();
  return { reply: { type: tensor.type, dims: tensor.dims, handle } };
}

/** @type {Record<string, (message: any, blobs: any[]) => Promise<{reply?: any} | void>>} */
export const pageMethods = {
  /** The blob is RGBA pixels of this `size`, the bytes of a file, or an object of the page's. */
  async fromImage({ device, size, options }, [blob]) {
    let source = ArrayBuffer.isView(blob) ? new Blob([/** @type {any} */ (blob)]) : blob;
    if (size) source = { data: blob, width: size[0], height: size[1] };
    return handOver(await tensorFromImage(deviceById(device), source, options));
  },
  tensorOfBytes: async ({ device, type, dims }, [bytes]) =>
    handOver(keepCopy(deviceById(device), { type, dims, bytes })),
  tensorOfBuffer: async ({ device, type, dims }, [gpuBuffer]) =>
    handOver(keepCopy(deviceById(device), { type, dims }, gpuBuffer)),
  draw: ({ handle, options }, [canvas]) => drawTensor(keptTensor(handle), canvas, options),
  copyTo: ({ handle }, [gpuBuffer]) => copyToBuffer(keptTensor(handle), gpuBuffer),
  support: async () => ({ reply: await support() }),
  cachedFiles: async () => ({ reply: await cachedFiles() }),
  clearCache: ({ url }) => clearCache(url),
};
