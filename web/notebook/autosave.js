import { messageOf } from "./dom.js";
import { newId } from "./ipynb.js";
import { banner, removeBanner } from "./notices.js";
import { writeNotebook } from "./store.js";

const OUTPUT_DELAY_MILLISECONDS = 500;

/** Saves one notebook as it changes, and never over another tab's edits. */
export class Autosave {
  #edited = false;
  #dirty = false;
  #writing = false;
  #failed = false;
  #closed = false;
  #timer = 0;

  /**
   * @param {string} id
   * @param {import("./ipynb.js").Notebook} notebook
   * @param {number} revision 0 for one that has never been edited.
   * @param {(formerId: string) => void} onCopied A conflict made this notebook a copy.
   */
  constructor(id, notebook, revision, onCopied) {
    this.id = id;
    this.notebook = notebook;
    this.revision = revision;
    this.onCopied = onCopied;
  }

  /** Whether closing the page now would lose an edit. */
  get hasUnsavedEdits() {
    return this.#edited && this.#failed;
  }

  /** The user changed something: save at once. */
  edit() {
    this.#edited = this.#dirty = true;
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

  async flush() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    if (this.#writing) return;
    this.#writing = true;
    while (this.#dirty && !this.#closed) await this.#write();
    this.#writing = false;
  }

  async #write() {
    const edited = this.#edited;
    const revision = this.revision + Number(edited);
    this.#edited = this.#dirty = false;
    try {
      if (await writeNotebook(this.id, this.notebook, this.revision, revision)) {
        this.revision = revision;
      } else if (edited) {
        this.#becomeCopy();
      }
      this.#failed = false;
      removeBanner("storage");
    } catch (error) {
      this.#edited ||= edited;
      this.#failed = true;
      const advice = `The browser said: ${messageOf(error)}. Save it as .ipynb before you leave.`;
      banner("storage", "Your work is not being kept", advice);
    }
  }

  #becomeCopy() {
    const formerId = this.id;
    this.id = newId();
    this.revision = 0;
    this.notebook.title += " (copy)";
    this.#edited = this.#dirty = true;
    this.onCopied(formerId);
  }
}
