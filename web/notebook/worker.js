// The worker that Python lives in. Its other half is kernel.js.

import { python } from "../onnxide.js";
import kernelSource from "./python/kernel.py";
import notebookSource from "./python/notebook.py";
import { flush, send, write } from "./worker/outbox.js";
import { answer, ask, loadTokenizer, readImage } from "./worker/services.js";
import { StopSignal } from "./worker/stop-signal.js";

const MODULES = "/opt/notebook";

async function start() {
  /** @type {any} */
  const pyodide = await python({ preload: true });
  const { FS } = pyodide;

  const stopSignal = new StopSignal(flush);
  pyodide.setInterruptBuffer(stopSignal);
  pyodide.registerJsModule("_notebook_host", {
    send: (/** @type {string} */ json) => send(JSON.parse(json)),
    write,
    disarm: () => stopSignal.watch(null),
    ask,
    load_tokenizer: loadTokenizer,
    read_image: readImage,
  });

  FS.mkdirTree(MODULES);
  FS.writeFile(`${MODULES}/_notebook_kernel.py`, kernelSource);
  FS.writeFile(`${MODULES}/notebook.py`, notebookSource);
  pyodide.pyimport("sys").path.append(MODULES);
  const kernel = pyodide.pyimport("_notebook_kernel").Kernel();

  // WORKERFS reads from a File on demand, so a dropped model is never copied whole into memory.
  const folder = `${FS.cwd()}/files`;
  FS.mkdirTree(folder);
  FS.mount(FS.filesystems.WORKERFS, { files: [] }, folder);

  /** @type {Record<string, (message: any) => void>} */
  const handlers = {
    run({ scope, code, count, stopUrl }) {
      stopSignal.watch(stopUrl);
      kernel.run(scope, code, count);
    },
    stop: () => kernel.stop(),
    forget: ({ scope }) => kernel.forget(scope),
    complete: ({ id, scope, text }) => kernel.complete(id, scope, text),
    answer,
    files({ files }) {
      FS.unmount(folder);
      FS.mount(FS.filesystems.WORKERFS, { files }, folder);
    },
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
