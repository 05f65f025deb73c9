// The calls on images and the copy to a buffer, with their shaders. For bundles only: see lazy.js.

import draw from "../../../../templates/pictures/draw.wgsl" with { type: "text" };
import from_image from "../../../../templates/pictures/from_image.wgsl" with { type: "text" };
import "./bundled.js";
import { providePictureShaders } from "./kit.js";

export { copyToBuffer } from "./buffers.js";
export { drawTensor } from "./draw.js";
export { tensorFromImage } from "./from_image.js";

providePictureShaders({ draw, from_image });
