// The worker that Python lives in. Its other half is kernel.js.

import { python } from "../onnxide.js";
import { mountFiles } from "./worker/folder.js";
import { installModules } from "./worker/modules.js";
import { flush, send, write } from "./worker/outbox.js";
import { packageIndex } from "./worker/package-index.js";
import { answer, ask, loadTokenizer, readImage } from "./worker/services.js";
import { StopSignal } from "./worker/stop-signal.js";

async function start() {
  /** @type {any} */
  const pyodide = await python({ preload: true, ...packageIndex() });

  const stopSignal = new StopSignal(flush);
  pyodide.setInterruptBuffer(stopSignal);
  pyodide.registerJsModule("_notebook_host", {
    base_url: new URL(".", location.href).href,
    send: (/** @type {string} */ json) => send(JSON.parse(json)),
    write,
    disarm: (/** @type {string} */ scope) => stopSignal.disarm(scope),
    is_stopped: (/** @type {string} */ scope) => stopSignal.isStopped(scope),
    ask,
    load_tokenizer: loadTokenizer,
    read_image: readImage,
  });

  installModules(pyodide);
  const setFiles = mountFiles(pyodide);
  const kernel = pyodide.pyimport("_notebook.kernel").Kernel();

  /** @type {Record<string, (message: any) => void>} */
  const handlers = {
    run({ scope, code, count, stopUrl }) {
      stopSignal.watch(scope, stopUrl);
      kernel.run(scope, code, count);
    },
    stop: ({ scope }) => kernel.stop(scope),
    forget: ({ scope }) => kernel.forget(scope),
    complete: ({ id, scope, text }) => kernel.complete(id, scope, text),
    answer,
    files: ({ files }) => setFiles(files),
  };
  pyodide._api.on_fatal = (/** @type {unknown} */ error) => fail(error);
  self.onmessage = ({ data }) => handlers[data.type](data);
  send({ type: "ready" });
}

/** @param {unknown} error */
function fail(error) {
  send({ type: "failed", message: error instanceof Error ? error.message : String(error) });
}

start().catch(fail);
