import { Autosave } from "./autosave.js";
import { download, messageOf } from "./dom.js";
import { examples, inspection, toNotebook } from "./examples.js";
import { fromIpynb, newCell, newId, toIpynb } from "./ipynb.js";
import { NotebookView } from "./notebook-view.js";
import { toast } from "./notices.js";
import { preferences } from "./preferences.js";
import * as store from "./store.js";

/** @typedef {import("./ipynb.js").Notebook} Notebook */

const [WELCOME] = examples;

/** Which notebooks there are, and which one is showing. Fires "change". */
export class Workspace extends EventTarget {
  /** @type {NotebookView | undefined} */
  current;
  /** @type {Map<string, NotebookView>} Opened since the page loaded; their cells may be running. */
  opened = new Map();
  /** @type {Map<string, string>} The title of each of the user's own notebooks, by id. */
  titles = new Map();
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
  }

  async restore() {
    // Autosave reports storage that does not work.
    for (const { id, title } of await store.listNotebooks().catch(() => [])) {
      if (!findExample(id)) this.titles.set(id, title);
    }
    const last = preferences.get("last") ?? "";
    const known = this.titles.has(last) || findExample(last);
    await this.open(location.hash.slice(1) || (known ? last : WELCOME.id));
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
    const view = this.#adopt(newId(), notebook, 0);
    this.titles = new Map([[view.autosave.id, notebook.title], ...this.titles]);
    view.autosave.edit();
    this.#show(view, false);
    return view;
  }

  /** @param {File[]} files Notebooks open, models are tried, and the rest wait in `files/`. */
  async receive(files) {
    const notebooks = files.filter((file) => /\.ipynb$/i.test(file.name));
    const others = files.filter((file) => !notebooks.includes(file));
    this.#files.add(others);
    const taken = others.find((file) => this.#files.taker?.(file));
    const model = others.find((file) => file !== taken && /\.onnx$/i.test(file.name));
    if (model && !notebooks.length) this.inspect(model.name, `files/${model.name}`);
    else if (others.length && !taken) {
      toast(`Added ${others.map((file) => `files/${file.name}`).join(", ")}`);
    }
    for (const file of notebooks) {
      try {
        this.create(fromIpynb(JSON.parse(await file.text()), file.name.replace(/\.ipynb$/i, "")));
      } catch (error) {
        const reason = error instanceof SyntaxError ? "it is not valid JSON" : messageOf(error);
        toast(`${file.name} could not be opened: ${reason}.`);
      }
    }
  }

  /**
   * @param {string} title
   * @param {string} source
   */
  inspect(title, source) {
    this.create(inspection(title, source)).runAll();
  }

  /** @param {string} title */
  rename(title) {
    if (!this.current) return;
    const { autosave } = this.current;
    autosave.notebook.title = title.trim() || "Untitled";
    if (this.titles.has(autosave.id)) this.titles.set(autosave.id, autosave.notebook.title);
    autosave.edit();
    this.#changed();
  }

  download() {
    if (!this.current) return;
    const { notebook } = this.current.autosave;
    download(`${notebook.title}.ipynb`, `${JSON.stringify(toIpynb(notebook), null, 1)}\n`);
  }

  /** Delete the current notebook. An example returns to how it came. */
  async discard() {
    if (!this.current) return;
    const { id, notebook } = this.current.autosave;
    this.current.destroy();
    this.opened.delete(id);
    this.titles.delete(id);
    await store.deleteNotebook(id).catch(() => {});
    const isExample = Boolean(findExample(id));
    toast(`${notebook.title} was ${isExample ? "reset" : "deleted"}.`, {
      label: isExample ? "Keep my version" : "Undo",
      run: () => this.create(notebook),
    });
    this.current = undefined;
    await this.open(isExample ? id : ([...this.titles.keys()][0] ?? WELCOME.id));
  }

  /** @param {string} id */
  async #load(id) {
    const example = findExample(id);
    const stored = await store.readNotebook(id).catch((error) => {
      if (!example || !(error instanceof DOMException)) throw error;
    });
    const original = example && toNotebook(example);
    // An example that was only run, never edited, gives way to a newer one.
    const outdated = original && stored?.revision === 0 && !sameSources(stored.notebook, original);
    const notebook = outdated ? original : (stored?.notebook ?? original);
    if (!notebook) throw new Error("it is not stored in this browser");
    return this.opened.get(id) ?? this.#adopt(id, notebook, stored?.revision ?? 0);
  }

  /**
   * @param {string} id
   * @param {Notebook} notebook
   * @param {number} revision
   */
  #adopt(id, notebook, revision) {
    const autosave = new Autosave(id, notebook, revision, (formerId) => {
      this.opened.delete(formerId);
      this.opened.set(autosave.id, view);
      this.titles = new Map([[autosave.id, notebook.title], ...this.titles]);
      this.#show(this.current ?? view, true);
      toast("Another tab has changed this notebook, so your edit was saved as a copy.");
    });
    const view = new NotebookView(autosave, this.#kernel, this.#files);
    this.opened.set(id, view);
    return view;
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
