// Gets a rendered picture onto a canvas, whatever that has been used for.

import { OnnxideError } from "../../../common/errors.js";
import { invalid, kitOf } from "./kit.js";
import { withTexture } from "./source.js";

/** @import { Device } from "../device.js" */
/** @typedef {(texture: GPUTexture, premultiplied: boolean) => void} Render */

/** @type {boolean | undefined} */
let paintsOnCpu;

/**
 * Chromium with no GPU at all, as on a server, loses every device as soon as a canvas has a WebGPU
 * texture. Trying it is no test, then. What shows is that it keeps its canvases as BGRA on the CPU.
 * @param {{info: {architecture?: string | null}}} device
 */
export function cannotPresent(device) {
  if (device.info.architecture !== "swiftshader" || !globalThis.VideoFrame) return false;
  if (paintsOnCpu === undefined) {
    const canvas = new OffscreenCanvas(300, 300);
    canvas.getContext("2d")?.fillRect(0, 0, 1, 1);
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    paintsOnCpu = frame.format === "BGRA";
    frame.close();
  }
  return paintsOnCpu;
}

/**
 * Give `canvas` this size, and show on it what `render` makes.
 * @param {Device} device @param {any} canvas @param {[number, number]} size @param {Render} render
 */
export async function present(device, canvas, size, render) {
  // A canvas keeps the kind of context that it first had.
  const direct = cannotPresent(device) ? null : contextOf(canvas, "webgpu");
  const flat = direct ? null : contextOf(canvas, "2d");
  if (!direct && !flat) throw invalid("the canvas is in use by WebGL, or by another thread");
  resize(canvas, size);
  if (cannotPresent(device)) return flat.putImageData(await readBack(device, size, render), 0, 0);

  const surface = direct ? canvas : (kitOf(device).canvases.drawn ??= new OffscreenCanvas(1, 1));
  resize(surface, size);
  /** @type {GPUCanvasContext} */
  const context = surface.getContext("webgpu");
  const format = navigator.gpu.getPreferredCanvasFormat();
  const now = context.getConfiguration?.();
  // Errors come with the next run. Waiting for them would let the browser end the frame.
  device.checked("validation", () => {
    if (now?.device !== device.gpu || now.format !== format || now.alphaMode === "opaque")
      context.configure({ device: device.gpu, format, alphaMode: "premultiplied" });
    render(context.getCurrentTexture(), true);
  });
  flat?.clearRect(0, 0, ...size);
  flat?.drawImage(surface, 0, 0);
}

/** @param {Device} device @param {[number, number]} size @param {Render} render */
async function readBack(device, size, render) {
  const bytesPerRow = Math.ceil(size[0] / 64) * 256;
  const bytes = bytesPerRow * size[1];
  if (bytes > device.pageBytes)
    throw new OnnxideError("limit", `this device draws at most ${device.pageBytes / 4} pixels`);
  const store = device.pool.acquire(bytes);
  device.checked("validation", () =>
    withTexture(device, size, (texture) => {
      render(texture, false);
      kitOf(device).submit((encoder) =>
        encoder.copyTextureToBuffer({ texture }, { buffer: store.pages[0], bytesPerRow }, size),
      );
    }),
  );
  const download = device.stream.download([{ store, bytes }]);
  device.stream.submit();
  store.release();
  try {
    await download.ready;
    return new ImageData(new Uint8ClampedArray(download.views()[0]), bytesPerRow / 4);
  } finally {
    download.close();
  }
}

/** Setting a size clears a canvas, even the size that it has. @param {any} canvas @param {number[]} size */
function resize(canvas, [width, height]) {
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
}

/** @param {any} canvas @param {string} kind */
function contextOf(canvas, kind) {
  try {
    return canvas.getContext(kind);
  } catch {
    return null; // Its control was transferred.
  }
}
