// For the entry points of bundles only: no other way of loading these modules can import text.

import draw from "../../../../templates/pictures/draw.wgsl" with { type: "text" };
import from_image from "../../../../templates/pictures/from_image.wgsl" with { type: "text" };
import row_major from "../../../../templates/pictures/row_major.wgsl" with { type: "text" };
import { providePictureShaders } from "./kit.js";

providePictureShaders({ draw, from_image, row_major });
