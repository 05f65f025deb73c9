// The entry point of onnxide.mjs and of the npm package.

export { OnnxideError } from "./executor/errors.js";
export { python } from "./python/start.js";
