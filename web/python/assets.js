// The files that build.py puts beside onnxide.mjs. Bundlers find and copy a file only if its URL
// is spelled out in this form.

export const assets = {
  loader: new URL("./assets/pyodide.mjs", import.meta.url),
  glue: new URL("./assets/pyodide.asm.mjs", import.meta.url),
  wasm: new URL("./assets/pyodide.asm.wasm", import.meta.url),
  standardLibrary: new URL("./assets/python_stdlib.zip", import.meta.url),
  packages: [
    new URL("./assets/numpy.tgz", import.meta.url),
    new URL("./assets/onnx.tgz", import.meta.url),
    new URL("./assets/support.tgz", import.meta.url),
    new URL("./assets/onnxide.tgz", import.meta.url),
  ],
};
