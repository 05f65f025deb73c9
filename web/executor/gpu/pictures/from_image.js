// A picture as a tensor: cropped, resized and normalised in one dispatch.

import { OnnxideError } from "../../../common/errors.js";
import { byteLength } from "../../../common/values.js";
import { FORMS, checkOptions, invalid, kitOf, oneOf, wholeWords } from "./kit.js";
import { fill, isEncoded, sizeOf, toBitmap, withTexture } from "./source.js";

/** @import { Device } from "../device.js" */
/** @import { Tensor } from "../../../common/values.js" */
/** @import { ImageOptions } from "../../../npm/tensors.js" */

const OPTIONS = ["width", "height", "fit", "mean", "std", "layout", "type"];
/** A thread reads four times the square of this many pixels. Past it, the browser shrinks first. */
const MOST_SHRINK = 64;
const MOST_PIXELS = 2 ** 28;

/**
 * @param {Device} device @param {unknown} source @param {ImageOptions} [options]
 * @returns {Promise<Tensor>} The caller owns its store.
 */
export async function tensorFromImage(device, source, options) {
  checkOptions("fromImage", (options ??= {}), OPTIONS);
  const fit = oneOf("fit", options.fit ?? "fill", ["fill", "cover", "contain"]);
  const planar = oneOf("layout", options.layout ?? "nchw", ["nchw", "nhwc"]) === "nchw";
  const type = oneOf("type", options.type ?? "float32", ["float32", "float16", "uint8", "int32"]);
  const { gain, bias } = normalisation(type, options);
  /** @type {ImageBitmap[]} */
  const bitmaps = [];
  try {
    if (isEncoded(source)) bitmaps.push(await toBitmap(source));
    const original = sizeOf(bitmaps[0] ?? source);
    const size = tensorSize(original, options);
    const { inner, start, pitch } = place(original, size, fit);

    const largest = device.gpu.limits.maxTextureDimension2D;
    const [resizeWidth, resizeHeight] = original.map((extent, i) =>
      Math.min(extent, largest, Math.ceil((extent / pitch[i]) * MOST_SHRINK)),
    );
    if (resizeWidth < original[0] || resizeHeight < original[1]) {
      const smaller = /** @type {const} */ ({ resizeWidth, resizeHeight, resizeQuality: "high" });
      bitmaps.push(await toBitmap(bitmaps[0] ?? source, smaller));
    }
    /** @type {[number, number]} */
    const held = [resizeWidth, resizeHeight];
    const step = pitch.map((each, i) => (each * held[i]) / original[i]);
    const corner = held.map((extent, i) => extent / 2 - (start[i] + inner[i] / 2) * step[i]);

    const job = new Uint32Array(20);
    new Float32Array(job.buffer).set([
      ...gain,
      0,
      ...bias,
      0,
      0,
      0,
      0,
      0,
      0,
      0,
      ...corner,
      ...step,
    ]);
    [job[3], job[7]] = [FORMS[type], +planar];
    job.set([...size, ...start, start[0] + inner[0], start[1] + inner[1]], 8);

    const kit = kitOf(device);
    const dims = planar ? [1, 3, size[1], size[0]] : [1, size[1], size[0], 3];
    const bytes = byteLength({ type, dims });
    const store = device.pool.acquire(bytes);
    const pages = store.pieces(0, wholeWords(bytes));
    const byPixel = pages.length === 1 && type.endsWith("32");
    /** @param {GPUTexture} texture */
    const convert = (texture) => {
      fill(device, texture, bitmaps.at(-1) ?? source);
      for (const page of pages) {
        job.set([page.done / 4, page.length / 4], 18);
        kit.dispatch("from_image", job, [texture, page], page.length / (byPixel ? 12 : 4));
      }
    };
    try {
      device.checked("validation", () => withTexture(device, held, convert));
    } catch (error) {
      store.release();
      throw error;
    }
    return { type, dims, store };
  } finally {
    for (const bitmap of bitmaps) bitmap.close();
  }
}

/** @param {string} type @param {ImageOptions} options */
function normalisation(type, options) {
  if (!type.startsWith("float")) {
    if ((options.mean ?? options.std) != null)
      throw invalid(`mean and std need a float type: ${type} holds the bytes 0 to 255`);
    return { gain: [255, 255, 255], bias: [0, 0, 0] };
  }
  /** @param {string} name @param {any} value @returns {number[]} */
  const perChannel = (name, value) => {
    const items = typeof value === "number" ? [value, value, value] : Array.from(value);
    if (items.length === 3 && items.every(Number.isFinite)) return items;
    throw invalid(`${name} must be a number, or one for each of red, green and blue`);
  };
  const [mean, std] = [perChannel("mean", options.mean ?? 0), perChannel("std", options.std ?? 1)];
  if (std.includes(0)) throw invalid("std must not be 0");
  return { gain: std.map((each) => 1 / each), bias: mean.map((each, i) => -each / std[i]) };
}

/** A side that is not given keeps the picture's proportions. @param {number[]} original @param {ImageOptions} options */
function tensorSize(original, { width, height }) {
  for (const [name, extent] of Object.entries({ width, height }))
    if (extent != null && !(Number.isInteger(extent) && extent > 0))
      throw invalid(`${name} must be a whole number above 0, not ${extent}`);
  const scale = width ? width / original[0] : height ? height / original[1] : 1;
  const size = [width, height].map((n, i) => n ?? Math.max(Math.round(original[i] * scale), 1));
  if (size[0] * size[1] <= MOST_PIXELS) return size;
  throw new OnnxideError("limit", `${size.join(" by ")} pixels pass the limit of ${MOST_PIXELS}`);
}

/**
 * The part of the tensor that shows the picture, and how many of its pixels go into one there.
 * @param {number[]} original @param {number[]} size @param {string} fit
 */
function place(original, size, fit) {
  const ratios = original.map((extent, i) => extent / size[i]);
  const fitted = (/** @type {number} */ n) => Math.max(Math.round(n / Math.max(...ratios)), 1);
  const inner = fit === "contain" ? original.map(fitted) : size;
  return {
    inner,
    start: size.map((extent, i) => (extent - inner[i]) >> 1),
    pitch: original.map((extent, i) => (fit === "cover" ? Math.min(...ratios) : extent / inner[i])),
  };
}
