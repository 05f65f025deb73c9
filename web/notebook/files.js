import { choose } from "./dialogs.js";
import { toast } from "./notices.js";
import * as store from "./store.js";

const CHUNK_BYTES = 8 << 20;

/**
 * The files that the user has dropped, which Python sees in `files/`. The name of each is its path
 * in there. Fires "change", and "busy" when `settled` is a new promise.
 */
export class Files extends EventTarget {
  /** @type {Map<string, File>} */
  #files = new Map();
  /** @type {Map<string, File>} Those that the store had no room for. */
  #unstored = new Map();
  /** @type {Set<{wants: (file: File) => boolean, take: (file: File) => void}>} Waiting cells. */
  takers = new Set();
  /** @type {Promise<unknown>} Ends when every file so far is in its place. */
  settled = Promise.resolve();

  get all() {
    return [...this.#files.values()].sort((a, b) => a.name.localeCompare(b.name));
  }

  restore() {
    return this.#inTurn(async () => {});
  }

  /**
   * Add files that belong together. If one of their names is taken by another file, they all go
   * into a numbered folder, where a model still finds its data by name.
   * @param {File[]} files
   * @param {{folder?: string, mayReplace?: boolean}} [options] `folder` is tried first.
   * @returns {Promise<File[]>} As they were added.
   */
  add(files, { folder = "", mayReplace = false } = {}) {
    store.persist();
    return this.#inTurn(async () => {
      const added = [];
      // Files from several folders may share a name among themselves.
      for (let left = files; left.length;) {
        const batch = new Set(new Map(left.toReversed().map((file) => [file.name, file])).values());
        const now = left.filter((file) => batch.has(file));
        left = left.filter((file) => !batch.has(file));
        const place = await this.#placeFor(now, folder, mayReplace);
        for (const file of now) added.push(await this.#keep(file, place + file.name));
      }
      return added;
    });
  }

  /** @param {string} name */
  remove(name) {
    return this.#inTurn(async () => {
      await store.deleteFile(name).catch(() => {});
      this.#files.delete(name);
      this.#unstored.delete(name);
    });
  }

  /**
   * @template T
   * @param {() => Promise<T>} change
   */
  #inTurn(change) {
    const done = this.settled.then(async () => {
      // Another tab may have added some. Autosave reports storage that does not work.
      const all = [...(await store.listFiles().catch(() => [])), ...this.#unstored.values()];
      this.#files = new Map(all.map((file) => [file.name, file]));
      return change().finally(() => this.dispatchEvent(new Event("change")));
    });
    this.settled = done.catch(() => {});
    this.dispatchEvent(new Event("busy"));
    return done;
  }

  /**
   * @param {File[]} files
   * @param {string} folder
   * @param {boolean} mayReplace
   */
  async #placeFor(files, folder, mayReplace) {
    const taken = await this.#firstClash(files, folder);
    if (!taken) return folder;
    if (mayReplace) {
      const text = `files/${taken} is already here, with other contents. Every notebook that reads it would get the new one if you replace it.`;
      const answer = await choose("Replace the file?", text, ["Keep both", "Replace"]);
      if (answer === "Replace") return folder;
    }
    let number = 2;
    while (this.#files.has(`${number}`) || (await this.#firstClash(files, `${number}/`))) number++;
    return `${number}/`;
  }

  /**
   * @param {File[]} files
   * @param {string} folder
   */
  async #firstClash(files, folder) {
    for (const file of files) {
      const present = this.#files.get(folder + file.name);
      if (present && !(await sameBytes(present, file).catch(() => false))) return present.name;
    }
    return undefined;
  }

  /**
   * A dropped file is only a pointer to the disk, which fails once the file changes. Keep a copy.
   * @param {File} dropped
   * @param {string} name
   */
  async #keep(dropped, name) {
    const { type, lastModified } = dropped;
    // One that is too large for a copy is still of use as it is.
    const content = await new Response(dropped.stream()).blob().catch(() => dropped);
    let file = new File([content], name, { type, lastModified });
    try {
      file = await store.writeFile(file);
      this.#unstored.delete(name);
    } catch {
      this.#unstored.set(name, file);
      toast(`The browser could not keep ${name}. It is here until you reload.`);
    }
    this.#files.set(name, file);
    return file;
  }
}

/**
 * @param {Blob} a
 * @param {Blob} b
 */
async function sameBytes(a, b) {
  for (let at = 0; at < a.size && a.size === b.size; at += CHUNK_BYTES) {
    const chunks = [a, b].map((blob) => blob.slice(at, at + CHUNK_BYTES).arrayBuffer());
    if (indexedDB.cmp(await chunks[0], await chunks[1])) return false;
  }
  return a.size === b.size;
}
