// PyPI has no WebAssembly wheels of matplotlib, pandas or SciPy, so `%pip` takes Pyodide's own.

import { version } from "pyodide/package.json";
import { info, packages } from "pyodide/pyodide-lock.json";

/** Pyodide does not know that these are installed, and would write its own over them. */
const BUNDLED = /^(jinja2|markupsafe|micropip|ml.dtypes|numpy|protobuf|typing.extensions)$/i;

/** The options of `loadPyodide` that list them. Nothing is fetched until one is installed. */
export function packageIndex() {
  const others = Object.entries(packages)
    .filter(([name]) => !BUNDLED.test(name) && !name.endsWith("-tests"))
    .map(([name, entry]) => {
      const depends = entry.depends.filter((other) => !BUNDLED.test(other));
      return [name, { ...entry, depends }];
    });
  return {
    lockFileContents: JSON.stringify({ info, packages: Object.fromEntries(others) }),
    packageBaseUrl: `https://cdn.jsdelivr.net/pyodide/v${version}/full/`,
  };
}
