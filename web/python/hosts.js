// Where the compiler runs: in a worker, or in the caller's own thread.

import { python as peerHere } from "../bridge/bridge.js";
import { findAssets } from "./assets.js";
import { CompilerWorker } from "./compiler_worker.js";
import { isPythonHere, python, startFailure } from "./start.js";

/** @typedef {Pick<import("../bridge/open.js").Loading, "connect" | "isRunning">} Host */

let isConnectedHere = false;

/** @type {Host} */
const here = {
  isRunning: () => isConnectedHere,
  async connect() {
    const pyodide = await python();
    if (!isConnectedHere) await pyodide.pyimport("onnxide.runtime.transport").connect();
    isConnectedHere = true;
    return peerHere;
  },
};

/** @type {CompilerWorker | undefined} */
let worker;

/** @type {Host} */
const inWorker = {
  isRunning: () => Boolean(worker?.isRunning),
  async connect() {
    const assets = await findAssets().catch((error) => Promise.reject(startFailure(error)));
    if (!worker || worker.dead) worker = new CompilerWorker(assets);
    const starting = worker;
    try {
      await starting.ready;
      return starting;
    } catch (error) {
      if (starting.isForbidden) return here.connect();
      throw error;
    }
  },
};

/** Pyodide does not run in one, and webpack makes one of every worker. */
function isClassicWorker() {
  try {
    /** @type {any} */ (globalThis).importScripts();
    return true;
  } catch {
    return false;
  }
}

/**
 * The choice is made when Python is first needed, which may be long after the load.
 * @param {boolean} [wantsWorker] By default a page does, unless it has a Python of its own.
 * @returns {Host}
 */
export function compilerHost(wantsWorker) {
  const chosen = () => {
    const wanted = wantsWorker ?? (typeof document === "object" && !isPythonHere());
    return (wanted || isClassicWorker()) && typeof Worker === "function" ? inWorker : here;
  };
  return { connect: () => chosen().connect(), isRunning: () => chosen().isRunning() };
}
