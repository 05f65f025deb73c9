// Python in the caller's own thread.

import * as transport from "../bridge/transport/pyodide.js";
import { OnnxideError } from "../common/errors.js";
import { findAssets } from "./assets.js";
import { startPython } from "./interpreter.js";

/** @import { PyodideInterface } from "pyodide" */

/** What bundle.mjs puts here tells this build from any other. @type {string} */
export const BUILD = /** @type {any} */ (import.meta).onnxideBuild;

/** @type {Promise<PyodideInterface> | undefined} */
let started;

/**
 * Pyodide in the calling page or worker, with `onnxide` importable. There is only ever one.
 * @param {import("./interpreter.js").Options} [options] Only those of the first call count.
 * @returns {Promise<PyodideInterface>}
 */
export function python(options) {
  started ??= findAssets()
    .then((assets) => startPython(assets, options))
    .then((pyodide) => {
      pyodide.registerJsModule("_onnxide_bridge", { ...transport, build: BUILD });
      return pyodide;
    })
    .catch((error) => {
      started = undefined;
      throw startFailure(error);
    });
  return started;
}

export const isPythonHere = () => Boolean(started);

/** @param {any} error */
export const startFailure = (error) =>
  new OnnxideError("load", `Python could not start: ${error?.message ?? error}`);
