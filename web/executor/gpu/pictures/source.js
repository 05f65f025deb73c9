// Gets whatever a page has a picture in onto a texture.

import { OnnxideError } from "../../../common/errors.js";
import { invalid, kitOf } from "./kit.js";

/** @import { Device } from "../device.js" */

const KINDS = "an image, a canvas, a video, a VideoFrame, an ImageBitmap, ImageData or a Blob";
/** Room for two sizes of 4K video. */
const KEPT_PIXELS = 1 << 24;
const KEPT_TEXTURES = 8;

/** Works across frames and workers, where `instanceof` does not. @param {any} source @returns {string} */
export const kindOf = (source) => source?.[Symbol.toStringTag] ?? "";

/** Whether it has to be decoded first. @param {unknown} source */
export const isEncoded = (source) => /^(Blob|File|(HTML|SVG)ImageElement)$/.test(kindOf(source));

/** @param {any} source @param {ImageBitmapOptions} [options] */
export async function toBitmap(source, options) {
  if (!globalThis.createImageBitmap)
    throw new OnnxideError("unsupported", "only a browser can decode or greatly shrink a picture");
  try {
    if (source.complete === false) await source.decode();
    const image = kindOf(source) ? source : new ImageData(clamped(source), source.width);
    return await createImageBitmap(image, { premultiplyAlpha: "none", ...options });
  } catch (error) {
    throw unreadable(error);
  }
}

/** @param {{data: Uint8Array<ArrayBuffer>}} pixels */
const clamped = ({ data }) => new Uint8ClampedArray(data.buffer, data.byteOffset, data.length);

/** @param {any} error */
function unreadable(error) {
  if (error instanceof OnnxideError) return error;
  if (error?.name !== "SecurityError")
    return invalid(`the picture could not be read: ${error?.message ?? error}`);
  return invalid(
    'the picture comes from another origin: set crossOrigin = "anonymous" on its element ' +
      "before it loads, and have its server allow this origin (CORS)",
  );
}

/** @param {any} source @returns {[width: number, height: number]} */
export function sizeOf(source) {
  const kind = kindOf(source);
  const isPixels = ArrayBuffer.isView(source?.data);
  if (
    !isPixels &&
    !/^(HTML(Video|Canvas)Element|OffscreenCanvas|VideoFrame|ImageBitmap)$/.test(kind)
  )
    throw invalid(`the picture must be ${KINDS}`);
  if (kind === "HTMLVideoElement" && source.readyState < source.HAVE_CURRENT_DATA)
    throw invalid("the video has no frame yet: wait for its loadeddata event");
  const width = source.videoWidth ?? source.displayWidth ?? source.width;
  const height = source.videoHeight ?? source.displayHeight ?? source.height;
  if (!(width > 0 && height > 0)) throw invalid("the picture is empty, or was closed");
  if (!kind && source.data.byteLength !== width * height * 4)
    throw invalid(`${width} by ${height} pixels need ${width * height * 4} bytes of RGBA data`);
  return [width, height];
}

/**
 * Call `use` with a texture. The next frame of that size gets the same one.
 * @param {Device} device @param {[number, number]} size
 * @param {(texture: GPUTexture) => void} use
 */
export function withTexture(device, size, use) {
  const { textures } = kitOf(device);
  const { TEXTURE_BINDING, COPY_SRC, COPY_DST, RENDER_ATTACHMENT } = GPUTextureUsage;
  const usage = TEXTURE_BINDING | COPY_SRC | COPY_DST | RENDER_ATTACHMENT;
  const texture =
    textures.get(`${size}`) ??
    device.checked(
      "out-of-memory",
      () => device.gpu.createTexture({ size, format: "rgba8unorm", usage }),
      () => textures.clear(),
    );
  textures.delete(`${size}`);
  textures.set(`${size}`, texture);
  try {
    use(texture);
  } finally {
    let [pixels, count] = [0, 0];
    for (const [key, kept] of [...textures].reverse()) {
      const area = kept.width * kept.height;
      if (pixels + area <= KEPT_PIXELS && count++ < KEPT_TEXTURES) pixels += area;
      else if (textures.delete(key)) kept.destroy();
    }
  }
}

/** @param {Device} device @param {GPUTexture} texture @param {unknown} source Of its size. */
export function fill(device, texture, source) {
  try {
    copy(device, texture, source, [texture.width, texture.height]);
  } catch (error) {
    throw unreadable(error);
  }
}

/** @param {Device} device @param {GPUTexture} texture @param {any} source @param {[number, number]} size */
function copy(device, texture, source, size) {
  const { queue } = device.gpu;
  if (!kindOf(source))
    return queue.writeTexture({ texture }, source.data, { bytesPerRow: size[0] * 4 }, size);
  try {
    queue.copyExternalImageToTexture({ source }, { texture }, size);
  } catch (error) {
    if (/** @type {Error} */ (error).name === "SecurityError") throw error;
    // Firefox takes no video, and none takes a canvas that has not been drawn on.
    const { canvases } = kitOf(device);
    const canvas = (canvases.source ??= new OffscreenCanvas(1, 1));
    if (`${[canvas.width, canvas.height]}` !== `${size}`) [canvas.width, canvas.height] = size;
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.clearRect(0, 0, ...size);
    if (kindOf(source) === "ImageData") context.putImageData(source, 0, 0);
    else context.drawImage(source, 0, 0, ...size);
    try {
      queue.copyExternalImageToTexture({ source: canvas }, { texture }, size);
    } catch (error) {
      delete canvases.source; // Another origin's picture spoils it for good.
      throw error;
    }
  }
}
