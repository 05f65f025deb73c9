// The Python half of the worker, which the bundler brings as text.

import failures from "../python/_notebook/failures.py";
import feeds from "../python/_notebook/feeds.py";
import figures from "../python/_notebook/figures.py";
import kernel from "../python/_notebook/kernel.py";
import magics from "../python/_notebook/magics.py";
import outputs from "../python/_notebook/outputs.py";
import packages from "../python/_notebook/packages.py";
import runs from "../python/_notebook/runs.py";
import notebook from "../python/notebook.py";

const FOLDER = "/opt/notebook";
const INNER = { failures, feeds, figures, kernel, magics, outputs, packages, runs, __init__: "" };

/** @param {any} pyodide */
export function installModules(pyodide) {
  const { FS } = pyodide;
  FS.mkdirTree(`${FOLDER}/_notebook`);
  FS.writeFile(`${FOLDER}/notebook.py`, notebook);
  for (const [name, source] of Object.entries(INNER)) {
    FS.writeFile(`${FOLDER}/_notebook/${name}.py`, source);
  }
  pyodide.pyimport("sys").path.append(FOLDER);
}
