// The calls on images, with their shaders. For bundles only: see lazy.js.

import draw from "../../../../templates/pictures/draw.wgsl" with { type: "text" };
import from_image from "../../../../templates/pictures/from_image.wgsl" with { type: "text" };
import { providePictureShaders } from "./kit.js";

export { drawTensor } from "./draw.js";
export { tensorFromImage } from "./from_image.js";

providePictureShaders({ draw, from_image });
