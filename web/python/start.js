// Starts Pyodide with onnxide and its dependencies installed. Everything downloads side by side.

import { info } from "pyodide/pyodide-lock.json";

import * as bridge from "../executor/bridge.js";
import { OnnxideError } from "../executor/errors.js";
import { fetchArchive } from "./archive.js";
import { assets } from "./assets.js";

/** @import { PyodideConfig, PyodideInterface } from "pyodide" */

/** @type {Promise<PyodideInterface> | undefined} */
let started;

/**
 * Pyodide in the calling page or worker, with `onnxide` importable. There is only ever one.
 * @param {PyodideConfig} [options] For `loadPyodide`. Only those of the first call count.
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

/** @param {PyodideConfig} options */
async function start(options) {
  const [pyodide, archives] = await Promise.all([
    startInterpreter(options),
    Promise.all(assets.packages.map(fetchArchive)),
  ]);
  const site = pyodide.runPython("__import__('site').getsitepackages()[0]");
  const folders = new Set();
  for (const [name, contents] of archives.flatMap((files) => [...files])) {
    const path = `${site}/${name}`;
    const folder = path.slice(0, path.lastIndexOf("/"));
    if (!folders.has(folder)) pyodide.FS.mkdirTree(folder);
    folders.add(folder);
    pyodide.FS.writeFile(path, contents, { canOwn: true });
  }
  pyodide.runPython("__import__('importlib').invalidate_caches()");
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
