// The files that build.py puts beside onnxide.mjs. Bundlers find and copy a file only if its URL
// is spelled out in this form.

/**
 * The dev server of Vite 7 and older moves this module into a cache, and leaves the files behind.
 * @param {URL} url
 */
const locate = (url) => new URL(url.href.replace("/.vite/deps/assets/", "/onnxide/assets/"));

export const assets = {
  loader: locate(new URL("./assets/pyodide.mjs", import.meta.url)),
  glue: locate(new URL("./assets/pyodide.asm.mjs", import.meta.url)),
  wasm: locate(new URL("./assets/pyodide.asm.wasm", import.meta.url)),
  standardLibrary: locate(new URL("./assets/python_stdlib.zip", import.meta.url)),
  packages: [
    locate(new URL("./assets/numpy.tgz", import.meta.url)),
    locate(new URL("./assets/support.tgz", import.meta.url)),
    locate(new URL("./assets/onnxide.tgz", import.meta.url)),
  ],
  onDemand: {
    "onnx.tgz": locate(new URL("./assets/onnx.tgz", import.meta.url)),
    "numpy-extras.tgz": locate(new URL("./assets/numpy-extras.tgz", import.meta.url)),
    "library-extras.tgz": locate(new URL("./assets/library-extras.tgz", import.meta.url)),
  },
};
