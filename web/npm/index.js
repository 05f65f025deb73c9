// @ts-nocheck: the build puts these modules beside it.
// The package's root. With an npm override it is also what `onnxruntime-web` names, so it has that
// package's exports too. A bundler drops the half that is not used.

export * from "./onnxide.mjs";
export * from "./ort.mjs";
export { default } from "./ort.mjs";
