/** onnxruntime-web's interface. The declarations are those of the onnxruntime-common inside. */

// @ts-ignore: the folder is filled when the package is packed.
import * as ort from "./ort-types/index.js";

// @ts-ignore
export * from "./ort-types/index.js";
export default ort;
