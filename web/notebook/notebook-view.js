import { Code, Type } from "lucide";
import { CellView } from "./cell-view.js";
import { button, element } from "./dom.js";
import { newCell, newId } from "./ipynb.js";
import { toast } from "./notices.js";

/** @typedef {import("./ipynb.js").Cell} Cell */
/** @typedef {import("./ipynb.js").CellType} CellType */

/** The cells of one notebook, and the keys that work on them. */
export class NotebookView {
  /** Names this notebook's variables in the kernel. */
  scope = newId();
  #list = element("div", { className: "cells" });
  /** @type {CellView[]} */
  #views = [];
  /** @type {{cell: Cell, index: number}[]} */
  #deleted = [];
  #previousKey = "";

  /**
   * @param {import("./autosave.js").Autosave} autosave
   * @param {import("./kernel.js").Kernel} kernel
   * @param {import("./files.js").Files} files
   */
  constructor(autosave, kernel, files) {
    this.autosave = autosave;
    this.kernel = kernel;
    this.files = files;
    for (const cell of autosave.notebook.cells) this.#place(cell, this.#views.length);
    const adders = element(
      "div",
      { className: "adders" },
      button("Add code", Code, () => this.insert("code").edit()),
      button("Add text", Type, () => this.insert("markdown").edit()),
    );
    this.element = element("div", { className: "notebook" }, this.#list, adders);
    // The keys that run a cell are caught on their way down, before the editor sees them.
    this.#list.addEventListener("keydown", (event) => this.#onRunKey(event), { capture: true });
    this.#list.addEventListener("keydown", (event) => this.#onKey(event));
    this.#list.addEventListener("focusin", (event) => this.#markCurrent(this.#viewOf(event)));
    this.#markCurrent(this.#views[0]);
  }

  runAll() {
    for (const view of this.#views) view.run();
  }

  /** Run the cells that come before the first one that waits to be asked. */
  runUninvited() {
    for (const view of this.#views) {
      if (view.invitation) break;
      view.run();
    }
  }

  clearOutputs() {
    for (const view of this.#views) view.clearOutputs();
    this.autosave.flush();
  }

  editFirst() {
    this.#views[0]?.edit();
  }

  /**
   * Add an empty cell: at the end, or before (0) or after (1) another.
   * @param {CellType} type
   * @param {CellView} [beside]
   */
  insert(type, beside, offset = 1) {
    const index = beside ? this.#views.indexOf(beside) + offset : this.#views.length;
    const view = this.#place(newCell(type), index);
    this.#commit();
    return view;
  }

  /** @param {CellView} view */
  remove(view) {
    const index = this.#take(view);
    const entry = { cell: view.cell, index };
    this.#deleted.push(entry);
    this.#commit();
    (this.#views[index] ?? this.#views.at(-1))?.select();
    const undo = { label: "Undo", run: () => this.#undelete(entry) };
    if (view.cell.source) toast("Cell deleted.", undo);
  }

  /**
   * @param {CellView} view
   * @param {-1 | 1} step
   */
  move(view, step) {
    const index = this.#views.indexOf(view);
    const other = this.#views[index + step];
    if (!other) return;
    [this.#views[index], this.#views[index + step]] = [other, view];
    // Moving the neighbour leaves the focus where it is.
    view.element[step < 0 ? "after" : "before"](other.element);
    view.element.scrollIntoView({ block: "nearest" });
    this.#commit();
  }

  /**
   * @param {CellView} view
   * @param {CellType} type
   */
  convert(view, type) {
    if (view.cell.type === type) return;
    this.#place({ ...view.cell, type, outputs: [], count: null }, this.#take(view)).select();
    this.#commit();
  }

  /**
   * @param {CellView} view
   * @param {-1 | 1} step
   */
  enterNeighbour(view, step) {
    const other = this.#views[this.#views.indexOf(view) + step];
    if (other?.cell.type === "code") other.edit();
    else other?.select();
    return Boolean(other);
  }

  destroy() {
    this.autosave.close();
    this.kernel.forget(this.scope);
    for (const view of this.#views) view.destroy();
  }

  /** @param {KeyboardEvent} event */
  #onRunKey(event) {
    const view = this.#viewOf(event);
    const modified = event.shiftKey || event.altKey || event.ctrlKey || event.metaKey;
    if (!view || event.key !== "Enter" || !modified || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    view.run();
    const next = this.#views[this.#views.indexOf(view) + 1];
    if (event.altKey || (event.shiftKey && !next)) this.insert("code", view).edit();
    else if (event.shiftKey) next.select();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const view = this.#viewOf(event);
    if (!view || event.defaultPrevented || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") return view.select();
    if (event.target !== view.element) return;
    const key = (event.altKey ? "Alt+" : "") + event.key;
    const repeated = key === this.#previousKey;
    this.#previousKey = repeated ? "" : key;
    const index = this.#views.indexOf(view);
    const up = () => this.#views[index - 1]?.select();
    const down = () => this.#views[index + 1]?.select();
    /** @type {Record<string, (() => unknown) | undefined>} */
    const commands = {
      Enter: () => view.edit(),
      ArrowUp: up,
      ArrowDown: down,
      k: up,
      j: down,
      "Alt+ArrowUp": () => this.move(view, -1),
      "Alt+ArrowDown": () => this.move(view, 1),
      a: () => this.insert("code", view, 0).select(),
      b: () => this.insert("code", view, 1).select(),
      m: () => this.convert(view, "markdown"),
      y: () => this.convert(view, "code"),
      d: () => repeated && this.remove(view),
      i: () => repeated && this.kernel.stop(),
      z: () => this.#undelete(),
    };
    const command = commands[key];
    if (!command) return;
    event.preventDefault();
    command();
  }

  #undelete(entry = this.#deleted.at(-1)) {
    if (!entry || !this.#deleted.includes(entry)) return;
    this.#deleted.splice(this.#deleted.indexOf(entry), 1);
    this.#place(entry.cell, Math.min(entry.index, this.#views.length)).select();
    this.#commit();
  }

  /**
   * Only the current cell is a stop for the Tab key; the arrows reach the others.
   * @param {CellView | undefined} current
   */
  #markCurrent(current) {
    for (const view of this.#views) view.element.tabIndex = view === current ? 0 : -1;
  }

  /** @param {Event} event */
  #viewOf(event) {
    return this.#views.find((view) => view.element.contains(/** @type {Node} */ (event.target)));
  }

  /**
   * @param {Cell} cell
   * @param {number} index
   */
  #place(cell, index) {
    const view = new CellView(cell, this);
    this.#list.insertBefore(view.element, this.#views[index]?.element ?? null);
    this.#views.splice(index, 0, view);
    return view;
  }

  /** @param {CellView} view */
  #take(view) {
    const index = this.#views.indexOf(view);
    this.#views.splice(index, 1);
    view.destroy();
    return index;
  }

  #commit() {
    this.autosave.notebook.cells = this.#views.map((view) => view.cell);
    this.autosave.edit();
  }
}
