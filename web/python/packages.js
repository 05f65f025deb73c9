// Puts the archives of Python packages into Pyodide: some at the start, the rest when imported.

import { fetchArchive, fetchArchiveLater } from "./archive.js";
import { assets } from "./assets.js";

/** @import { Archive } from "./archive.js" */

/**
 * Start downloading. Gives the function that installs them.
 * @param {boolean} preload Whether to leave nothing for later.
 */
export async function fetchPackages(preload) {
  const now = [...assets.packages, ...(preload ? Object.values(assets.onDemand) : [])];
  const archives = await Promise.all(now.map(fetchArchive));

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
    const waiting = preload ? [] : Object.entries(assets.onDemand);
    const later = new Map(waiting.map(([name, url]) => [name, fetchArchiveLater(url)]));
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
