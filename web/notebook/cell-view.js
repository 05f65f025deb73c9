import { ArrowDown, ArrowUp, Code, Pencil, Play, Plus, Square, Trash2, Type } from "lucide";
import { button, element, icon } from "./dom.js";
import { createEditor } from "./editor.js";
import { asText } from "./ipynb.js";
import { OutputArea } from "./outputs.js";
import { requests } from "./requests.js";
import { renderMarkdown } from "./sanitize.js";

/** One cell on the page: its editor, its outputs and its buttons. */
export class CellView {
  element = element("section", { className: "cell", tabIndex: -1, role: "group" });
  /** @type {import("./kernel.js").Job | undefined} While it is queued or running. */
  #job;
  /** @type {import("@codemirror/view").EditorView | undefined} */
  #editor;
  #source = element("div", { className: "source" });
  #questions = element("div", { className: "questions" });
  #count = element("span", { className: "count", title: "Tracebacks name a cell by this number" });
  #timing = element("span", { className: "timing" });
  #runButton = button("Run cell", Play, () => this.#runOrStop(), "icon-only run");
  #outputs;
  #notebook;

  /**
   * @param {import("./ipynb.js").Cell} cell
   * @param {import("./notebook-view.js").NotebookView} notebook
   */
  constructor(cell, notebook) {
    this.cell = cell;
    this.#notebook = notebook;
    this.#outputs = new OutputArea(cell.outputs);
    const isCode = cell.type === "code";
    const body = element("div", { className: "body" }, this.#source);
    const gutter = element("div", { className: "gutter" });
    if (isCode) {
      gutter.append(this.#runButton, this.#timing);
      body.append(this.#count);
      if (this.invitation) {
        const invite = button(this.invitation, Play, () => this.run(), "primary");
        body.append(element("div", { className: "invitation" }, invite));
      }
      body.append(this.#outputs.element, this.#questions);
    }
    this.element.classList.add(cell.type);
    this.element.ariaLabel = isCode ? "Code cell" : "Text cell";
    this.element.append(gutter, body, this.#tools());
    if (cell.type === "markdown" && cell.source.trim()) this.#showProse();
    else this.#showEditor();
    this.#setState("idle");
  }

  /** The label of a button that runs this cell. A cell that has one runs only on request. */
  get invitation() {
    return asText(this.cell.metadata.onnxide?.button);
  }

  select() {
    this.element.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
  }

  edit() {
    this.#showEditor().focus();
    this.#source.scrollIntoView({ block: "nearest" });
  }

  run() {
    const { cell } = this;
    if (cell.type === "markdown" && cell.source.trim()) this.#showProse();
    if (cell.type !== "code" || this.#job) return;
    if (!cell.source.trim()) return this.clearOutputs();
    const { kernel, files, scope, autosave } = this.#notebook;
    let started = 0;
    this.#job = {
      scope,
      code: cell.source,
      onStart: (count) => {
        started = performance.now();
        this.clearOutputs();
        cell.count = count;
        this.#setState("running");
      },
      onOutput: (output, displayId) => {
        this.#outputs.add(output, displayId);
        autosave.touch();
      },
      onUpdate: (displayId, data) => {
        this.#outputs.update(displayId, data);
        autosave.touch();
      },
      onAsk: (kind, details, signal) =>
        requests[kind](details, { place: this.#questions, files, signal }),
      onEnd: (ok) => {
        this.#job = undefined;
        this.#outputs.settle();
        this.#setState(started ? (ok ? "done" : "failed") : "idle");
        if (started) this.#timing.textContent = formatDuration(performance.now() - started);
        autosave.flush();
      },
    };
    this.#setState("queued");
    kernel.enqueue(this.#job);
  }

  stop() {
    this.#notebook.kernel.stop((job) => job === this.#job);
  }

  clearOutputs() {
    this.cell.count = null;
    this.#count.textContent = this.#timing.textContent = "";
    this.#outputs.clear();
    this.#notebook.autosave.touch();
  }

  destroy() {
    this.stop();
    this.#editor?.destroy();
    this.element.remove();
  }

  #runOrStop() {
    if (this.#job) this.stop();
    else this.run();
  }

  /** @param {"idle" | "queued" | "running" | "done" | "failed"} state */
  #setState(state) {
    const busy = state === "queued" || state === "running";
    const label = busy ? "Stop cell" : "Run cell";
    this.element.dataset.state = state;
    this.element.ariaBusy = String(busy);
    this.#runButton.replaceChildren(icon(busy ? Square : Play));
    this.#runButton.ariaLabel = this.#runButton.title = label;
    this.#count.textContent = this.cell.count ? `[${this.cell.count}]` : "";
  }

  #showProse() {
    const hadFocus = this.#editor?.hasFocus;
    const prose = renderMarkdown(this.cell.source, this.cell.attachments);
    prose.ondblclick = () => this.edit();
    this.element.classList.add("rendered");
    this.#source.replaceChildren(prose);
    if (hadFocus) this.select();
  }

  #showEditor() {
    const notebook = this.#notebook;
    this.#editor ??= createEditor({
      type: this.cell.type,
      source: this.cell.source,
      onChange: (source) => {
        this.cell.source = source;
        notebook.autosave.edit();
      },
      complete: (text) => notebook.kernel.complete(notebook.scope, text),
      onLeave: (step) => notebook.enterNeighbour(this, step),
    });
    this.element.classList.remove("rendered");
    const { dom } = this.#editor;
    if (dom.parentNode !== this.#source) this.#source.replaceChildren(dom);
    return this.#editor;
  }

  #tools() {
    const notebook = this.#notebook;
    const toggleEditing = () =>
      this.element.classList.contains("rendered") ? this.edit() : this.run();
    /** @type {[string, import("lucide").IconNode, () => unknown][]} */
    const tools = [
      ["Add a cell below", Plus, () => notebook.insert("code", this, 1).edit()],
      ["Move up", ArrowUp, () => notebook.move(this, -1)],
      ["Move down", ArrowDown, () => notebook.move(this, 1)],
      this.cell.type === "code"
        ? ["Change to text", Type, () => notebook.convert(this, "markdown")]
        : ["Change to code", Code, () => notebook.convert(this, "code")],
      ["Delete cell", Trash2, () => notebook.remove(this)],
    ];
    if (this.cell.type === "markdown") tools.unshift(["Edit or preview", Pencil, toggleEditing]);
    const buttons = tools.map((tool) => button(...tool, "icon-only"));
    return element("div", { className: "tools" }, ...buttons);
  }
}

/** @param {number} milliseconds */
function formatDuration(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return `${Math.round(milliseconds)} ms`;
  return seconds < 100 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}
