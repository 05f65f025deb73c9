// Keeps notebooks and dropped files in IndexedDB. docs/notebook.md describes the format.

import { createStore, del, entries, get, promisifyRequest, set, values } from "idb-keyval";
import { fromStored, toStored } from "./ipynb.js";

/**
 * People's work is stored in this format. Raise the number for any change that older code would
 * misread, and go on reading every earlier version.
 */
const VERSION = 1;

/**
 * @typedef {object} Entry
 * @property {number} version
 * @property {number} revision Counts edits; a run is not one.
 * @property {number} updated Milliseconds since 1970. It rises with every write.
 * @property {ReturnType<typeof toStored>} ipynb
 * @property {boolean} [deleted]
 *
 * @typedef {{notebook: import("./ipynb.js").Notebook, revision: number, updated: number}} Stored
 */

const notebooks = createStore("onnxide-notebooks", "notebooks");
const files = createStore("onnxide-files", "files");

/**
 * Tells other tabs of each change: `{id, title, deleted}` for a notebook, `{id}` for one that is
 * gone, and `{}` for files.
 */
export const news = new BroadcastChannel("onnxide-store");

let askedToPersist = false;

/** Without this, a browser that is short of space may clear the store unasked. */
export function persist() {
  if (!askedToPersist) navigator.storage?.persist().catch(() => {});
  askedToPersist = true;
}

/** Newest first. */
export async function listNotebooks() {
  /** @type {[string, Entry][]} */
  const all = await entries(notebooks);
  all.sort(([, a], [, b]) => b.updated - a.updated);
  return all.map(([id, entry]) => summary(id, entry));
}

/** @param {string} id */
export async function readNotebook(id) {
  /** @type {Entry | undefined} */
  const entry = await get(id, notebooks);
  return entry && fromEntry(entry);
}

/**
 * @param {Entry} entry
 * @returns {Stored}
 */
export function fromEntry({ version, ipynb, revision, updated }) {
  if (version !== VERSION) {
    throw new Error("a newer version of this page saved it. It is untouched; reload to update");
  }
  return { notebook: fromStored(ipynb), revision, updated };
}

/**
 * @param {Stored} stored
 * @returns {Entry}
 */
export function toEntry({ notebook, revision, updated }) {
  return { version: VERSION, revision, updated, ipynb: toStored(notebook) };
}

/**
 * Read an entry and write what `change` makes of it, if anything, with no other tab between.
 * @param {string} id
 * @param {(entry: Entry | undefined) => Entry | undefined} change
 * @returns {Promise<void>}
 */
export function changeEntry(id, change) {
  return notebooks("readwrite", async (store) => {
    const entry = change(await promisifyRequest(store.get(id)));
    if (!entry) return;
    store.put(entry, id);
    store.transaction.commit();
    await promisifyRequest(store.transaction).catch(recount);
    news.postMessage(summary(id, entry));
  });
}

/** @param {string} id */
export async function deleteNotebook(id) {
  await del(id, notebooks);
  news.postMessage({ id });
}

/** @returns {Promise<File[]>} */
export async function listFiles() {
  return (await values(files)).filter((file) => file instanceof File);
}

/**
 * @param {File} file
 * @returns {Promise<File>} The store's own copy.
 */
export async function writeFile(file) {
  await set(file.name, file, files).catch(recount);
  news.postMessage({});
  return (await get(file.name, files)) ?? file;
}

/** @param {string} name */
export async function deleteFile(name) {
  await del(name, files);
  news.postMessage({});
}

/**
 * Chromium may go on counting a write that it refused, and so refuse every later one, however small.
 * It counts anew after a commit, even an empty one.
 * @param {unknown} refusal Is thrown again.
 */
async function recount(refusal) {
  await notebooks("readwrite", (store) => promisifyRequest(store.transaction)).catch(() => {});
  throw refusal;
}

/**
 * @param {string} id
 * @param {Entry} entry
 */
function summary(id, { ipynb, deleted = false }) {
  return { id, title: String(ipynb?.metadata?.title ?? "Untitled"), deleted };
}
