// The compiler's worker: Python, with no executor and no GPU. The page's end is compiler_worker.js.

import * as exchange from "../bridge/transport/exchange.js";
import { startPython } from "./interpreter.js";

/** @import { Answer } from "../bridge/protocol.js" */

/** @param {any} error */
const fail = (error) => postMessage({ failure: `${error?.message ?? error}` });

/** Hold a lock for as long as this worker lives. Gives its name, or null if there are no locks. */
function holdLock() {
  const name = `onnxide-${Math.random()}`;
  return new Promise((resolve) => {
    navigator.locks
      .request(name, () => new Promise(() => resolve(name)))
      .catch(() => resolve(null));
  }).catch(() => null);
}

/** @param {import("./assets.js").Assets} assets */
async function serve(assets) {
  postMessage({ lock: await holdLock() });
  const pyodide = await startPython(assets);
  const { listen } = pyodide.pyimport("onnxide.runtime.transport.pyodide");
  const listener = exchange.listenerOf(listen(exchange));
  // Python answers every error of its own, so one that comes out of it is fatal to Pyodide.
  self.onmessage = ({ data: [kind, id, json, blobs] }) => {
    try {
      const answer = /** @type {Answer} */ (listener(kind, id, json, blobs));
      postMessage({ answer }, { transfer: answer[1].map((blob) => blob.buffer) });
    } catch (error) {
      fail(error);
    }
  };
  postMessage({ answer: null });
}

self.onmessage = ({ data }) => serve(data).catch(fail);
