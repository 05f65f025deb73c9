// Starts Pyodide with onnxide and its dependencies installed. Everything downloads side by side.

import { info } from "pyodide/pyodide-lock.json";

import * as bridge from "../bridge/bridge.js";
import { OnnxideError } from "../common/errors.js";
import { assets } from "./assets.js";
import { fetchPackages } from "./packages.js";

/** @import { PyodideConfig, PyodideInterface } from "pyodide" */
/** @typedef {PyodideConfig & {preload?: boolean}} Options */

/** @type {Promise<PyodideInterface> | undefined} */
let started;

/**
 * Pyodide in the calling page or worker, with `onnxide` importable. There is only ever one.
 * @param {Options} [options] All but `preload` go to `loadPyodide`. Only those of the first call count.
 * @returns {Promise<PyodideInterface>}
 */
export function python(options = {}) {
  started ??= Promise.all([start(options), checkWebAssembly()]).then(
    ([pyodide]) => pyodide,
    (error) => {
      started = undefined;
      throw new OnnxideError("load", `Python could not start: ${error?.message ?? error}`);
    },
  );
  return started;
}

/** @param {Options} options */
async function start({ preload = false, ...options }) {
  // Not every host can block on a download: a service worker cannot.
  const canBlock = assets.wasm.protocol === "file:" || typeof XMLHttpRequest === "function";
  const [pyodide, install] = await Promise.all([
    startInterpreter(options),
    fetchPackages(preload || !canBlock),
  ]);
  install(pyodide);
  pyodide.registerJsModule("_onnxide_bridge", bridge);
  return pyodide;
}

/**
 * @param {PyodideConfig} options
 * @returns {Promise<PyodideInterface>}
 */
async function startInterpreter(options) {
  const glue = import(/* @vite-ignore */ /* webpackIgnore: true */ assets.glue.href);
  glue.catch(() => {}); // It is awaited below, unless the loader fails first.
  const loader = await import(/* @vite-ignore */ /* webpackIgnore: true */ assets.loader.href);
  const onDisk = assets.wasm.protocol === "file:";
  return loader.loadPyodide({
    // Pyodide appends the wasm's usual name to this, but a bundler may have renamed the file.
    // After a `#`, the addition does no harm.
    indexURL: onDisk ? pathOf(new URL(".", assets.wasm)) : `${assets.wasm}#`,
    stdLibURL: onDisk ? pathOf(assets.standardLibrary) : assets.standardLibrary.href,
    createPyodideModule: async (/** @type {unknown} */ settings) => (await glue).default(settings),
    ...(options.lockFileURL ? {} : { lockFileContents: { info, packages: {} } }),
    ...options,
  });
}

/** @param {URL} url */
function pathOf(url) {
  return process.getBuiltinModule("node:url").fileURLToPath(url);
}

/** Pyodide waits for ever when its wasm does not compile, so look for the usual reasons. */
async function checkWebAssembly() {
  const emptyModule = new Uint8Array([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);
  await WebAssembly.compile(emptyModule).catch(() => {
    throw new Error("the page's content security policy needs 'wasm-unsafe-eval' in script-src");
  });
  if (assets.wasm.protocol === "file:") return;
  const response = await fetch(assets.wasm, { method: "HEAD" });
  const type = response.headers.get("Content-Type");
  if (response.status === 404) throw new Error(`${assets.wasm} gave HTTP 404`);
  if (response.ok && type !== "application/wasm") {
    throw new Error(`${assets.wasm} must be served as application/wasm, not as ${type}`);
  }
}
