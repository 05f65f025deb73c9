// For the entry points of bundles only: no other way of loading these modules can import text.

import row_major from "../../../../templates/pictures/row_major.wgsl" with { type: "text" };
import { providePictureShaders } from "./kit.js";

providePictureShaders({ row_major });
