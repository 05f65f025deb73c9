import { Autosave } from "./autosave.js";
import { choose } from "./dialogs.js";
import { download, messageOf } from "./dom.js";
import { examples, inspection, toNotebook } from "./examples.js";
import { newCell, newId, toIpynb } from "./ipynb.js";
import { NotebookView } from "./notebook-view.js";
import { banner, removeBanner, toast } from "./notices.js";
import { preferences } from "./preferences.js";
import * as store from "./store.js";

/** @typedef {import("./ipynb.js").Notebook} Notebook */

const [WELCOME] = examples;
const HUB = "https://huggingface.co/";

/** Which notebooks there are, and which one is showing. Fires "change". */
export class Workspace extends EventTarget {
  /** @type {NotebookView | undefined} */
  current;
  /** @type {Map<string, NotebookView>} Opened since the page loaded; their cells may be running. */
  opened = new Map();
  /** @type {{id: string, title: string, deleted: boolean}[]} The user's own, newest first. */
  listed = [];
  #lastRequest = 0;
  #kernel;
  #files;

  /**
   * @param {import("./kernel.js").Kernel} kernel
   * @param {import("./files.js").Files} files
   */
  constructor(kernel, files) {
    super();
    this.#kernel = kernel;
    this.#files = files;
    store.news.addEventListener("message", ({ data: { id, title, deleted } }) => {
      if (!id) return;
      this.#list(id, title, deleted);
      this.opened.get(id)?.autosave.flush();
    });
  }

  async restore() {
    // Autosave reports storage that does not work.
    const stored = await store.listNotebooks().catch(() => []);
    this.listed = stored.filter(({ id }) => !findExample(id));
    const last = preferences.get("last") ?? "";
    const known = this.listed.some(({ id, deleted }) => id === last && !deleted);
    await this.open(location.hash.slice(1) || (known || findExample(last) ? last : WELCOME.id));
  }

  /** @param {string} id */
  has(id) {
    return Boolean(findExample(id)) || this.listed.some((entry) => entry.id === id);
  }

  /** @param {string} id */
  async open(id) {
    const request = ++this.#lastRequest;
    try {
      const isNew = !this.opened.has(id);
      const view = this.opened.get(id) ?? (await this.#load(id));
      if (request !== this.#lastRequest) return;
      this.#show(view, true);
      // Only our own code ever runs unasked.
      if (isNew && id === WELCOME.id && view.autosave.revision === 0) view.runUninvited();
    } catch (error) {
      toast(`That notebook could not be opened: ${messageOf(error)}.`);
      if (this.current) this.#show(this.current, true);
      else if (id !== WELCOME.id) await this.open(WELCOME.id);
      else this.create();
    }
  }

  /** @param {Notebook} [notebook] */
  create(notebook = { title: "Untitled", cells: [newCell("code")], metadata: {} }) {
    this.#lastRequest++;
    const view = this.#adopt(newId(), { notebook, revision: 0, updated: 0 });
    this.#list(view.autosave.id, notebook.title);
    view.autosave.edit();
    this.#show(view, false);
    return view;
  }

  /**
   * @param {string} title
   * @param {string} source
   */
  inspect(title, source) {
    this.create(inspection(title, source)).runUninvited();
  }

  /** An example asks before its first large download. */
  async runAll() {
    const view = this.current;
    if (!view) return;
    const { id, notebook } = view.autosave;
    const size = findExample(id)?.download;
    const first = notebook.cells.find(
      ({ type, source }) => type === "code" && source.includes(HUB),
    );
    if (!size || !first) return view.runAll();
    if (!preferences.get(`download-${id}`)) {
      const text = `This example gets its model from huggingface.co, and the browser then keeps it.`;
      const hasOthers = notebook.cells.find(({ type }) => type === "code") !== first;
      const choices = ["Download and run", hasOthers ? "Run without it" : "Cancel"];
      const answer = await choose(`Download ${size}?`, text, choices);
      if (answer === "Run without it") view.runUninvited();
      if (answer !== choices[0]) return;
      preferences.set(`download-${id}`, "yes");
    }
    view.runAll(first);
  }

  /** @param {string} title */
  rename(title) {
    if (!this.current) return;
    const { autosave } = this.current;
    autosave.notebook.title = title.trim() || "Untitled";
    autosave.edit();
    this.#list(autosave.id, autosave.notebook.title);
  }

  download(view = this.current) {
    if (!view) return;
    const { notebook } = view.autosave;
    download(`${notebook.title}.ipynb`, `${JSON.stringify(toIpynb(notebook), null, 1)}\n`);
  }

  /** Move the current notebook to Deleted. An example returns to how it came. */
  async discard() {
    const view = this.current;
    if (!view) return;
    const { autosave } = view;
    await autosave.flush();
    const { id, notebook, revision } = autosave;
    const isExample = Boolean(findExample(id));
    if (this.opened.get(id) !== view) return;
    view.destroy();
    this.opened.delete(id);
    this.#reportFailures();

    const keptId = isExample ? newId() : id;
    // Running an example again is all that it takes to get an unedited one back.
    const isKept = (!isExample || revision > 0) && (await this.#keepDeleted(keptId, notebook));
    if (isExample || !isKept) await this.#erase(id);
    toast(`${notebook.title} was ${isExample ? "reset" : "deleted"}.`, {
      label: isExample ? "Keep my version" : "Undo",
      run: () => (isKept ? this.undelete(keptId) : this.create(notebook)),
    });
    if (this.current !== view) return;
    this.current = undefined;
    await this.open(isExample ? id : (this.listed.find((each) => !each.deleted) ?? WELCOME).id);
  }

  /** @param {string} id */
  async undelete(id) {
    await this.open(id);
    await this.opened.get(id)?.autosave.edit();
  }

  /** @param {string} id Of a deleted notebook, which goes for good. */
  async purge(id) {
    const stored = await store.readNotebook(id).catch(() => undefined);
    await this.#erase(id);
    if (!stored) return;
    const undo = { label: "Undo", run: () => this.create(stored.notebook) };
    toast(`${stored.notebook.title} is gone for good.`, undo);
  }

  /** @param {string} id */
  async #erase(id) {
    await store.deleteNotebook(id).catch(() => {});
    this.#list(id);
    for (const { autosave } of this.opened.values()) if (autosave.failure) autosave.flush();
  }

  /**
   * @param {string} id
   * @param {Notebook} notebook
   * @returns {Promise<boolean>} Whether there was room for it.
   */
  async #keepDeleted(id, notebook) {
    try {
      await store.changeEntry(id, (entry) => ({
        ...store.toEntry({ notebook, revision: (entry?.revision ?? 0) + 1, updated: Date.now() }),
        deleted: true,
      }));
    } catch {
      return false;
    }
    this.#list(id, notebook.title, true);
    return true;
  }

  /** @param {string} id */
  async #load(id) {
    const example = findExample(id);
    let stored = await store.readNotebook(id).catch((error) => {
      if (!example || !(error instanceof DOMException)) throw error;
    });
    const original = example && { revision: 0, updated: 0, notebook: toNotebook(example) };
    // An example that was only run, never edited, gives way to a newer one.
    if (original && stored?.revision === 0 && !sameSources(stored.notebook, original.notebook)) {
      const earlier = { ...stored.notebook, title: `${stored.notebook.title} (earlier version)` };
      if (await this.#keepDeleted(newId(), earlier)) {
        await store.deleteNotebook(id);
        stored = undefined;
      }
    }
    const chosen = stored ?? original;
    if (!chosen) throw new Error("it is not stored in this browser");
    return this.opened.get(id) ?? this.#adopt(id, chosen);
  }

  /**
   * @param {string} id
   * @param {store.Stored} stored
   */
  #adopt(id, stored) {
    const autosave = new Autosave(id, stored, {
      onMerged: (changed) => {
        view.render(changed);
        this.#changed();
      },
      onCopied: (formerId) => {
        this.opened.delete(formerId);
        this.opened.set(autosave.id, view);
        this.#list(autosave.id, stored.notebook.title);
        this.#show(this.current ?? view, true);
        toast("Another tab has changed this notebook, so your edit was saved as a copy.");
      },
      // Working on a deleted notebook brings it back.
      onSaved: () => this.#list(autosave.id, stored.notebook.title),
      onFailure: () => this.#reportFailures(),
    });
    const view = new NotebookView(autosave, this.#kernel, this.#files);
    this.opened.set(id, view);
    return view;
  }

  #reportFailures() {
    const failed = [...this.opened.values()].filter(({ autosave }) => autosave.failure);
    if (!failed.length) return removeBanner("storage");
    const { failure } = failed[0].autosave;
    const titles = failed.map(({ autosave }) => autosave.notebook.title).join(", ");
    const cause =
      failure instanceof DOMException && failure.name === "QuotaExceededError"
        ? "The browser's storage is full: remove files or deleted notebooks"
        : `The reason: ${messageOf(failure)}`;
    const save = { label: "Save a copy", run: () => failed.forEach((view) => this.download(view)) };
    const text = `${cause}. Save ${titles} as .ipynb before you leave.`;
    banner("storage", "Your work is not being kept", text, save);
  }

  /**
   * @param {string} id
   * @param {string} [title] Without one, it is taken off the list.
   */
  #list(id, title, deleted = false) {
    const at = this.listed.findIndex((entry) => entry.id === id);
    const entries = title === undefined || findExample(id) ? [] : [{ id, title, deleted }];
    this.listed.splice(Math.max(at, 0), at < 0 ? 0 : 1, ...entries);
    this.#changed();
  }

  /**
   * @param {NotebookView} view
   * @param {boolean} replace Whether the address changes without a step in the history.
   */
  #show(view, replace) {
    const { id } = view.autosave;
    this.current = view;
    history[replace ? "replaceState" : "pushState"](null, "", `#${id}`);
    preferences.set("last", id);
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

/** @param {string} id */
export function findExample(id) {
  return examples.find((example) => example.id === id);
}

/**
 * @param {Notebook} a
 * @param {Notebook} b
 */
function sameSources(a, b) {
  const [first, second] = [a, b].map(({ cells }) => JSON.stringify(cells.map((c) => c.source)));
  return first === second;
}
