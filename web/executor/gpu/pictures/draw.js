// A tensor on a canvas, with no readback.

import { OnnxideError } from "../../../common/errors.js";
import { byteLength } from "../../../common/values.js";
import { present } from "./canvas.js";
import { FORMS, checkOptions, invalid, kitOf, oneOf, stridesOf, wholeWords } from "./kit.js";

/** @import { Tensor } from "../../../common/values.js" */
/** @import { DrawOptions } from "../../../npm/tensors.js" */

const CHANNELS = [1, 3, 4];

/** @param {Tensor} tensor @param {any} canvas @param {DrawOptions} [options] */
export async function drawTensor(tensor, canvas, options) {
  checkOptions("draw", (options ??= {}), ["low", "high", "layout"]);
  if (typeof canvas?.getContext !== "function")
    throw invalid("draw needs a canvas or an OffscreenCanvas");
  const type = oneOf("the type of a tensor to draw", tensor.type, Object.keys(FORMS));
  const [low, high] = [options.low ?? 0, options.high ?? (type.includes("int") ? 255 : 1)];
  if (![low, high].every(Number.isFinite) || low === high)
    throw invalid("low and high must be two different numbers");
  const [x, y, channel] = axesOf(tensor, options.layout);
  const store = /** @type {import("../pool.js").Store} */ (tensor.store);
  const { device } = store;
  const kit = kitOf(device);
  const pages = store.pieces(0, wholeWords(byteLength(tensor)));
  const largest = device.gpu.limits.maxTextureDimension2D;
  if (pages.length > 1 || Math.max(x.extent, y.extent) > largest) {
    const limits = `${largest} pixels a side and ${device.pageBytes} bytes`;
    throw new OnnxideError("limit", `this device draws a tensor of at most ${limits}`);
  }

  const job = Uint32Array.of(
    x.stride,
    y.stride,
    channel.stride,
    channel.extent,
    FORMS[type],
    0,
    0,
    0,
  );
  new Float32Array(job.buffer).set([low, 1 / (high - low)], 5);
  await present(device, canvas, [x.extent, y.extent], (texture, premultiplied) => {
    job[7] = +premultiplied;
    const [pipeline, group] = kit.prepare("draw", job, pages, (module) =>
      device.gpu.createRenderPipeline({
        layout: "auto",
        vertex: { module },
        fragment: { module, targets: [{ format: texture.format }] },
      }),
    );
    kit.submit((encoder) => {
      const pass = encoder.beginRenderPass({
        colorAttachments: [{ view: texture.createView(), loadOp: "clear", storeOp: "store" }],
      });
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.draw(3);
      pass.end();
    });
  });
}

/** Those of x, y and the channel. @param {Tensor} tensor @param {string} [layout] */
function axesOf(tensor, layout) {
  const strides = stridesOf(tensor);
  const axes = tensor.dims.map((extent, i) => ({ extent, stride: strides[i] }));
  while (axes.length > 3 && axes[0].extent === 1) axes.shift();
  if (layout != null) oneOf("layout", layout, ["nchw", "nhwc"]);
  if (axes.length === 2) {
    axes.unshift({ extent: 1, stride: 0 });
    layout = "nchw";
  }
  if (axes.length === 3 && axes.every(({ extent }) => extent)) {
    const [a, b, c] = axes;
    const first = layout !== "nhwc" && CHANNELS.includes(a.extent);
    const last = layout !== "nchw" && CHANNELS.includes(c.extent);
    if (first && !(last && a.extent === 4 && c.extent < 4)) return [c, b, a];
    if (last) return [b, a, c];
  }
  throw invalid(
    `a tensor of shape [${tensor.dims.join(", ")}] is not one picture ` +
      "with 1, 3 or 4 channels, first or last",
  );
}
