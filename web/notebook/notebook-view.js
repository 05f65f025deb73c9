import { Code, Type } from "lucide";
import { CellView } from "./cell-view.js";
import * as changes from "./changes.js";
import { button, element } from "./dom.js";
import { newCell, newId } from "./ipynb.js";
import { toast } from "./notices.js";

/** @typedef {import("./ipynb.js").Cell} Cell */
/** @typedef {import("./ipynb.js").CellType} CellType */
/** @typedef {{change: changes.Change, cell?: Cell}} Step */

/** The cells of one notebook, and the keys that work on them. */
export class NotebookView {
  /** Names this notebook's variables in the kernel. */
  scope = newId();
  #list = element("div", { className: "cells" });
  /** @type {CellView[]} */
  #views = [];
  /** @type {Step[]} */
  #undoable = [];
  /** @type {Step[]} */
  #redoable = [];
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
    this.render();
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
  }

  get canUndo() {
    return this.#undoable.length > 0;
  }

  get canRedo() {
    return this.#redoable.length > 0;
  }

  /**
   * Make the page agree with the notebook's cells.
   * @param {Set<Cell>} [changed] Those whose text or outputs were changed from outside.
   */
  render(changed) {
    const focused = document.activeElement;
    const unused = new Map(this.#views.map((view) => [view.cell, view]));
    this.#views = this.autosave.notebook.cells.map((cell) => {
      const view = unused.get(cell);
      if (view?.type !== cell.type) return new CellView(cell, this);
      unused.delete(cell);
      if (changed?.has(cell)) view.refresh();
      return view;
    });
    for (const view of unused.values()) view.destroy();
    let present = this.#list.firstElementChild;
    for (const { element } of this.#views) {
      if (element === present) present = present.nextElementSibling;
      else this.#list.insertBefore(element, present);
    }
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    this.#markCurrent(this.#views.find((view) => !view.element.tabIndex) ?? this.#views[0]);
  }

  /**
   * Run every cell but those that have a button of their own.
   * @param {Cell} [invited] One that runs even so.
   */
  runAll(invited) {
    this.#runInOrder(this.#views.filter((view) => !view.invitation || view.cell === invited));
  }

  /** Run the cells that come before the first one that waits to be asked. */
  runUninvited() {
    const end = this.#views.findIndex((view) => view.invitation);
    this.#runInOrder(end < 0 ? this.#views : this.#views.slice(0, end));
  }

  /** @param {CellView[]} views */
  #runInOrder(views) {
    if (this.#views.some((view) => view.runsOldText)) this.kernel.stop(this.scope);
    for (const view of views) view.run({ inTurn: true });
  }

  clearOutputs() {
    this.#do({ change: changes.clearOutputs });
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
    const cell = newCell(type);
    this.#do({ change: changes.insert(cell, index), cell });
    return this.#views[index];
  }

  /** @param {CellView} view */
  remove({ cell }) {
    const step = this.#do({ change: changes.remove(cell), cell });
    if (cell.source) toast("Cell deleted.", { label: "Undo", run: () => this.undo(step) });
  }

  /**
   * @param {CellView} view
   * @param {-1 | 1} step
   */
  move(view, step) {
    const { cell } = view;
    if (!this.#views[this.#views.indexOf(view) + step]) return;
    this.#do({ change: changes.move(cell, step), cell });
  }

  /**
   * @param {CellView} view
   * @param {CellType} type
   */
  convert({ cell }, type) {
    if (cell.type !== type) this.#do({ change: changes.convert(cell, type), cell });
  }

  undo(step = this.#undoable.at(-1)) {
    if (!step || !this.#undoable.includes(step)) return;
    this.#undoable.splice(this.#undoable.indexOf(step), 1);
    this.#redoable.push(this.#apply(step));
  }

  redo() {
    const step = this.#redoable.pop();
    if (step) this.#undoable.push(this.#apply(step));
  }

  /** @param {Step} step */
  #do(step) {
    const back = this.#apply(step);
    this.#undoable.push(back);
    this.#redoable = [];
    return back;
  }

  /**
   * @param {Step} step
   * @returns {Step} Its opposite.
   */
  #apply({ change, cell }) {
    const { notebook } = this.autosave;
    const index = this.#views.findIndex((view) => view.cell === cell);
    const back = change(notebook);
    this.render(cell ? undefined : new Set(notebook.cells));
    this.autosave.edit();
    if (cell) {
      const views = this.#views;
      const view = views.find((each) => each.cell === cell) ?? views[index] ?? views.at(-1);
      if (!view?.element.contains(document.activeElement)) view?.select();
      view?.element.scrollIntoView({ block: "nearest" });
    }
    return { change: back, cell };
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
    if (!view || event.defaultPrevented) return;
    if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() !== "z") return;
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
      i: () => repeated && this.kernel.stop(this.scope),
      z: () => (event.shiftKey ? this.redo() : this.undo()),
      Z: () => (event.shiftKey ? this.redo() : this.undo()),
    };
    const command = commands[key];
    if (!command) return;
    event.preventDefault();
    command();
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
}
