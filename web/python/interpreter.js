// Starts Pyodide with onnxide and its dependencies installed. Everything downloads side by side.

import { info } from "pyodide/pyodide-lock.json";

import { fetchPackages } from "./packages.js";

/** @import { PyodideConfig, PyodideInterface } from "pyodide" */
/** @import { Assets } from "./assets.js" */
/** @typedef {PyodideConfig & {preload?: boolean}} Options */

/** @param {Assets} assets @param {Options} [options] All but `preload` go to `loadPyodide`. */
export async function startPython(assets, { preload = false, ...options } = {}) {
  const wasm = new URL(assets["pyodide.asm.wasm"]);
  // Not every host can block on a download: a service worker cannot.
  const canBlock = wasm.protocol === "file:" || typeof XMLHttpRequest === "function";
  const [pyodide, install] = await Promise.all([
    startInterpreter(assets, options),
    fetchPackages(assets, preload || !canBlock),
    checkWebAssembly(wasm),
  ]);
  install(pyodide);
  return pyodide;
}

/**
 * @param {Assets} assets @param {PyodideConfig} options
 * @returns {Promise<PyodideInterface>}
 */
async function startInterpreter(assets, options) {
  const glue = import(/* @vite-ignore */ /* webpackIgnore: true */ assets["pyodide.asm.mjs"]);
  glue.catch(() => {}); // It is awaited below, unless the loader fails first.
  const loader = await import(/* @vite-ignore */ /* webpackIgnore: true */ assets["pyodide.mjs"]);
  const { "pyodide.asm.wasm": wasm, "python_stdlib.zip": library } = assets;
  const onDisk = wasm.startsWith("file:");
  return loader.loadPyodide({
    // Pyodide appends the wasm's usual name to this, but a bundler may have renamed the file.
    // After a `#`, the addition does no harm.
    indexURL: onDisk ? pathOf(new URL(".", wasm)) : `${wasm}#`,
    stdLibURL: onDisk ? pathOf(library) : library,
    createPyodideModule: async (/** @type {unknown} */ settings) => (await glue).default(settings),
    ...(options.lockFileURL ? {} : { lockFileContents: { info, packages: {} } }),
    ...options,
  });
}

/** @param {URL | string} url */
function pathOf(url) {
  return process.getBuiltinModule("node:url").fileURLToPath(url);
}

/** Pyodide waits for ever when its wasm does not compile, so look for the usual reasons. @param {URL} wasm */
async function checkWebAssembly(wasm) {
  const emptyModule = new Uint8Array([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);
  await WebAssembly.compile(emptyModule).catch(() => {
    throw new Error("the page's content security policy needs 'wasm-unsafe-eval' in script-src");
  });
  if (wasm.protocol === "file:") return;
  const head = await fetch(wasm, { method: "HEAD" }).catch(() => null);
  // Some hosts refuse HEAD.
  const response = head?.ok ? head : await fetch(wasm);
  response.body?.cancel().catch(() => {});
  const type = response.headers.get("Content-Type");
  if (!response.ok) throw new Error(`${wasm} gave HTTP ${response.status}`);
  if (type !== "application/wasm") {
    throw new Error(`${wasm} must be served as application/wasm, not as ${type}`);
  }
}
