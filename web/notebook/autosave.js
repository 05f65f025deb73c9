import { newId } from "./ipynb.js";
import { merge, snapshot } from "./merge.js";
import { changeEntry, fromEntry, persist, toEntry } from "./store.js";

/** @typedef {import("./store.js").Stored} Stored */

const OUTPUT_DELAY_MILLISECONDS = 500;

/**
 * @typedef {object} Listener
 * @property {(changed: Set<import("./ipynb.js").Cell>) => void} onMerged With another tab's work.
 * @property {(formerId: string) => void} onCopied Edits clashed, so this notebook is now a copy.
 * @property {() => void} onSaved
 * @property {() => void} onFailure `failure` has changed.
 */

/** Saves one notebook as it changes, and takes in what other tabs have saved. */
export class Autosave {
  /** @type {unknown} Why the latest changes are not stored, if they are not. */
  failure;
  #edited = false;
  #dirty = false;
  #wanted = false;
  #closed = false;
  #timer = 0;
  /** @type {Promise<void> | undefined} */
  #writing;
  /** The notebook as the store last had it. */
  #base;
  #listener;

  /**
   * @param {string} id
   * @param {Stored} stored Its revision is 0 if it has never been edited.
   * @param {Listener} listener
   */
  constructor(id, stored, listener) {
    this.id = id;
    this.notebook = stored.notebook;
    this.#base = { ...stored, notebook: snapshot(stored.notebook) };
    this.#listener = listener;
  }

  get revision() {
    return this.#base.revision;
  }

  /** Whether closing the page now would lose the user's own work. */
  get hasUnsavedWork() {
    return Boolean(this.failure) && (this.#edited || this.revision > 0);
  }

  /** The user changed something: save at once. */
  edit() {
    this.#edited = this.#dirty = true;
    persist();
    return this.flush();
  }

  /** Outputs changed, which they may do many times a second. */
  touch() {
    this.#dirty = true;
    this.#timer ||= window.setTimeout(() => this.flush(), OUTPUT_DELAY_MILLISECONDS);
  }

  close() {
    this.#closed = true;
  }

  /** Bring the store and this tab into step. */
  flush() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.#wanted = true;
    return (this.#writing ??= this.#writeAll());
  }

  async #writeAll() {
    do await this.#write();
    while (this.#wanted);
    this.#writing = undefined;
  }

  async #write() {
    this.#wanted = false;
    let edited = false;
    /** @type {Stored | undefined} */
    let written;
    let failure;
    try {
      await changeEntry(this.id, (entry) => {
        if (this.#closed || (entry && !this.#takeIn(entry)) || !this.#dirty) return undefined;
        edited = this.#edited;
        this.#edited = this.#dirty = false;
        written = {
          notebook: snapshot(this.notebook),
          revision: this.revision + Number(edited),
          updated: Math.max(Date.now(), this.#base.updated + 1),
        };
        return toEntry(written);
      });
      this.#base = written ?? this.#base;
      if (written && !this.#closed) this.#listener.onSaved();
    } catch (error) {
      this.#edited ||= edited;
      this.#dirty ||= Boolean(written);
      if (this.#dirty) failure = error ?? new Error("the write was abandoned");
    }
    if (Boolean(this.failure) === Boolean(failure)) return;
    this.failure = failure;
    this.#listener.onFailure();
  }

  /**
   * @param {import("./store.js").Entry} entry
   * @returns {boolean} Whether it may now be written over.
   */
  #takeIn(entry) {
    if (entry.updated === this.#base.updated && entry.revision === this.revision) return true;
    const theirs = fromEntry(entry);
    const base = { ...theirs, notebook: snapshot(theirs.notebook) };
    const changed = merge(this.#base.notebook, this.notebook, theirs.notebook);
    if (changed) {
      this.#base = base;
      this.#listener.onMerged(changed);
    } else {
      this.#becomeCopy();
    }
    return Boolean(changed);
  }

  #becomeCopy() {
    const formerId = this.id;
    this.id = newId();
    this.notebook.title += " (copy)";
    this.#edited = this.#dirty = this.#wanted = true;
    this.#listener.onCopied(formerId);
  }
}
