// Python's `files/` folder.

/**
 * WORKERFS reads from a File on demand, so a dropped model is never copied whole into memory.
 * @param {any} pyodide
 * @returns {(files: File[]) => void} Sets what the folder holds. A name may have folders in it.
 */
export function mountFiles(pyodide) {
  const { FS, ERRNO_CODES } = pyodide;
  const { WORKERFS } = FS.filesystems;
  const folder = `${FS.cwd()}/files`;

  // Any other exception in a system call would be the end of the interpreter.
  const { read } = WORKERFS.stream_ops;
  WORKERFS.stream_ops.read = (/** @type {unknown[]} */ ...details) => {
    try {
      return read(...details);
    } catch {
      throw new FS.ErrnoError(ERRNO_CODES.EIO);
    }
  };

  FS.mkdirTree(folder);
  FS.mount(WORKERFS, { files: [] }, folder);
  pyodide.pyimport("sys").path.append(folder);
  const importlib = pyodide.pyimport("importlib");
  return (files) => {
    FS.unmount(folder);
    FS.mount(WORKERFS, { files }, folder);
    importlib.invalidate_caches();
  };
}
