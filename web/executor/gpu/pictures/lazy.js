// `onnxide/plan` downloads the code for images when it is first used.

import { OnnxideError } from "../../../common/errors.js";

/** @type {typeof import("./images.js") | undefined} */
let images;

/** For a bundle that has that code inside. Its calls then submit before they return. @param {typeof images} module */
export function provideImages(module) {
  images = module;
}

/** @template T @param {(module: typeof import("./images.js")) => Promise<T>} use */
async function withImages(use) {
  images ??= await import("./images.js").catch((error) => {
    throw new OnnxideError("load", `assets/images.mjs could not be loaded: ${error.message}`);
  });
  return use(images);
}

/** @type {typeof import("./images.js").tensorFromImage} */
export async function tensorFromImage(device, source, options) {
  // By the time that the code has come, a canvas may be cleared and a frame closed.
  const fleeting = !images && /Canvas|VideoFrame/.test(Object.prototype.toString.call(source));
  const copy = fleeting && (await createImageBitmap(/** @type {any} */ (source)).catch(() => null));
  try {
    return await withImages((module) => module.tensorFromImage(device, copy || source, options));
  } finally {
    if (copy) copy.close();
  }
}

/**
 * Call one of them on a tensor, which its owner may close meanwhile.
 * @param {"drawTensor" | "copyToBuffer"} name @param {import("../../../common/values.js").Tensor} tensor
 * @param {any} target @param {any} [options]
 */
export async function sendTensor(name, tensor, target, options) {
  tensor.store?.retain();
  try {
    await withImages((/** @type {any} */ module) => module[name](tensor, target, options));
  } finally {
    tensor.store?.release();
  }
}
