// Keeps notebooks and dropped files in IndexedDB. docs/notebook.md describes the format.

import { createStore, del, entries, get, promisifyRequest, set, values } from "idb-keyval";
import { fromIpynb, toIpynb } from "./ipynb.js";

/**
 * People's work is stored in this format. Raise the number for any change that older code would
 * misread, and go on reading every earlier version.
 */
const VERSION = 1;

/**
 * @typedef {object} Entry
 * @property {number} version
 * @property {number} revision Counts edits, so that a tab can tell that another has made one.
 * @property {number} updated Milliseconds since 1970.
 * @property {ReturnType<typeof toIpynb>} ipynb
 */

const notebooks = createStore("onnxide-notebooks", "notebooks");
const files = createStore("onnxide-files", "files");

/** Newest first. */
export async function listNotebooks() {
  /** @type {[string, Entry][]} */
  const all = await entries(notebooks);
  all.sort(([, a], [, b]) => b.updated - a.updated);
  return all.map(([id, entry]) => ({ id, title: entry.ipynb?.metadata?.title ?? "Untitled" }));
}

/** @param {string} id */
export async function readNotebook(id) {
  /** @type {Entry | undefined} */
  const entry = await get(id, notebooks);
  if (!entry) return undefined;
  if (entry.version !== VERSION) {
    throw new Error("a newer version of this page saved it. It is untouched; reload to update");
  }
  return { notebook: fromIpynb(entry.ipynb, "Untitled"), revision: entry.revision };
}

/**
 * Store a notebook, unless the stored one has changed since `expected` was read.
 * @param {string} id
 * @param {import("./ipynb.js").Notebook} notebook
 * @param {number} expected
 * @param {number} revision
 * @returns {Promise<boolean>} Whether it was stored.
 */
export function writeNotebook(id, notebook, expected, revision) {
  return notebooks("readwrite", async (store) => {
    /** @type {Entry | undefined} */
    const stored = await promisifyRequest(store.get(id));
    if (stored && (stored.version !== VERSION || stored.revision !== expected)) return false;
    store.put({ version: VERSION, revision, updated: Date.now(), ipynb: toIpynb(notebook) }, id);
    store.transaction.commit();
    await promisifyRequest(store.transaction);
    return true;
  });
}

/** @param {string} id */
export function deleteNotebook(id) {
  return del(id, notebooks);
}

/** @returns {Promise<File[]>} */
export async function listFiles() {
  return (await values(files)).filter((file) => file instanceof File);
}

/** @param {File} file */
export function writeFile(file) {
  return set(file.name, file, files);
}

/** @param {string} name */
export function deleteFile(name) {
  return del(name, files);
}
