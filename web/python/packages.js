// Puts the archives of Python packages into Pyodide: some at the start, the rest when imported.

import { fetchArchive, fetchArchiveLater } from "./archive.js";

/** @import { Archive } from "./archive.js" */

const AT_ONCE = /** @type {const} */ (["numpy.tgz", "support.tgz", "onnxide.tgz"]);
const ON_DEMAND = /** @type {const} */ (["onnx.tgz", "numpy-extras.tgz", "library-extras.tgz"]);

/**
 * Start downloading. Gives the function that installs them.
 * @param {import("./assets.js").Assets} assets
 * @param {boolean} preload Whether to leave nothing for later.
 */
export async function fetchPackages(assets, preload) {
  const now = [...AT_ONCE, ...(preload ? ON_DEMAND : [])];
  const archives = await Promise.all(now.map((name) => fetchArchive(new URL(assets[name]))));

  return (/** @type {import("pyodide").PyodideInterface} */ pyodide) => {
    const { FS } = pyodide;
    const site = pyodide.runPython("__import__('site').getsitepackages()[0]");
    const folders = new Set();
    /** @param {Archive} archive @param {(path: string) => boolean} [isTaken] */
    const write = (archive, isTaken) => {
      for (const [name, contents] of archive) {
        const path = `${site}/${name}`;
        const folder = path.slice(0, path.lastIndexOf("/"));
        if (!folders.has(folder)) FS.mkdirTree(folder);
        folders.add(folder);
        if (!isTaken?.(path)) FS.writeFile(path, contents, { canOwn: true });
      }
    };
    for (const archive of archives.splice(0)) write(archive);
    pyodide.runPython("__import__('importlib').invalidate_caches()");

    // These download behind whatever comes next, so that the page can go offline soon after.
    const waiting = preload ? [] : ON_DEMAND;
    const later = new Map(
      waiting.map((name) => [`${name}`, fetchArchiveLater(new URL(assets[name]))]),
    );
    /** @param {string} name @param {(bytes: Uint8Array) => Uint8Array} inflate */
    const install = (name, inflate) => {
      const read = later.get(name);
      // What the user has installed in the meantime stays.
      if (read) write(read(inflate), (path) => FS.analyzePath(path).exists);
      later.delete(name);
    };
    pyodide.pyimport("_onnxide_on_demand").register(install);
  };
}
