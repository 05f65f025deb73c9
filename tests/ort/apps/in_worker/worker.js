import "../transformers.js";
// onnxruntime-web's guide has an app ask its bundler for this file.
import wasm from "onnxruntime-web/ort-wasm-simd-threaded.jsep.wasm?url";

globalThis.wasm = wasm;
globalThis.onmessage = ({ data }) =>
  globalThis.perform(...data).then(
    (result) => postMessage({ result }),
    (error) => postMessage({ error: new Error(`${error}`) }),
  );
