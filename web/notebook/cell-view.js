import { ArrowDown, ArrowUp, Code, Pencil, Play, Plus, Square, Trash2, Type } from "lucide";
import { button, element, icon, reveal } from "./dom.js";
import { createEditor, replaceText } from "./editor.js";
import { asText } from "./ipynb.js";
import { OutputArea } from "./outputs.js";
import { requests } from "./requests.js";
import { renderMarkdown } from "./sanitize.js";

/** @typedef {import("./kernel.js").Job} Job */

/** One cell on the page: its editor, its outputs and its buttons. */
export class CellView {
  element = element("section", { className: "cell", tabIndex: -1, role: "group" });
  /** @type {Set<Job>} Queued or running. */
  #jobs = new Set();
  /** @type {Job | undefined} */
  #running;
  /** @type {string | undefined} The text that the outputs come from, if it is known. */
  #ran;
  /** @type {"idle" | "done" | "failed"} */
  #outcome = "idle";
  #isSuperseded = false;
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
    this.type = cell.type;
    this.#notebook = notebook;
    this.#outputs = new OutputArea(cell);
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
    this.#showState();
  }

  /** The label of a button that runs this cell. A cell that has one runs only on request. */
  get invitation() {
    return asText(this.cell.metadata.onnxide?.button);
  }

  get runsOldText() {
    return Boolean(this.#running) && this.#ran !== this.cell.source;
  }

  /** Show a change that was made to the cell from outside. */
  refresh() {
    if (this.#editor) replaceText(this.#editor, this.cell.source);
    if (this.element.classList.contains("rendered")) this.#showProse();
    this.#outputs.draw();
    this.#timing.textContent = "";
    if (!this.#running) [this.#ran, this.#outcome] = [undefined, "idle"];
    this.#showState();
  }

  select() {
    this.element.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
  }

  edit() {
    this.#showEditor().focus();
    this.#source.scrollIntoView({ block: "nearest" });
  }

  /** @param {{inTurn?: boolean}} [options] `inTurn`: as one of several, which must keep their order. */
  run({ inTurn = false } = {}) {
    const { cell } = this;
    if (cell.type === "markdown" && cell.source.trim()) this.#showProse();
    if (cell.type !== "code") return;
    const { kernel } = this.#notebook;
    // A job reads the text when its turn comes, so one that is queued will do.
    const supersedes = !inTurn && this.runsOldText;
    if (!inTurn && (supersedes ? this.#isSuperseded : this.#jobs.size)) return;
    if (!cell.source.trim() && !this.#jobs.size) return this.#clearOutputs();
    const job = this.#newJob(inTurn);
    this.#jobs.add(job);
    this.#isSuperseded ||= supersedes;
    this.#showState();
    if (supersedes) kernel.supersede(job);
    else kernel.enqueue(job);
  }

  stop() {
    this.#notebook.kernel.stop(this.#notebook.scope, (job) => this.#jobs.has(job));
  }

  destroy() {
    if (this.#jobs.size) this.stop();
    this.#editor?.destroy();
    this.element.remove();
  }

  /** @param {boolean} showsFailure Whether to scroll to it if it fails. */
  #newJob(showsFailure) {
    const { files, scope, autosave } = this.#notebook;
    let started = 0;
    /** @type {Job} */
    const job = {
      scope,
      onStart: (count) => {
        started = performance.now();
        this.#clearOutputs();
        [this.#running, this.#ran] = [job, this.cell.source];
        this.cell.count = count;
        this.#showState();
        return this.cell.source.replace(/\r\n?/g, "\n");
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
      onEnd: (outcome) => {
        this.#jobs.delete(job);
        if (outcome !== "dropped") {
          [this.#running, this.#isSuperseded] = [undefined, false];
          this.#outcome = outcome === "done" ? "done" : "failed";
          this.#timing.textContent = formatDuration(performance.now() - started);
          this.#outputs.settle();
          autosave.flush();
        }
        this.#showState();
        if (outcome === "failed" && showsFailure) this.#showFailure();
      },
    };
    return job;
  }

  #showFailure() {
    // Never take the page from someone who is typing.
    if (document.activeElement?.closest(".cm-editor, input")) return;
    this.select();
    reveal(this.#outputs.element.lastElementChild ?? this.element, "nearest");
  }

  #clearOutputs() {
    Object.assign(this.cell, { outputs: [], count: null });
    this.#count.textContent = this.#timing.textContent = "";
    this.#outputs.draw();
    this.#notebook.autosave.touch();
  }

  #runOrStop() {
    if (this.#jobs.size && !this.runsOldText) this.stop();
    else this.run();
  }

  #showState() {
    const busy = this.#jobs.size > 0;
    this.element.dataset.state = this.#running ? "running" : busy ? "queued" : this.#outcome;
    this.element.ariaBusy = String(busy);
    this.#count.textContent = this.cell.count ? `[${this.cell.count}]` : "";
    this.#markStale();
  }

  /** Outputs fade under text that did not make them, and a running cell offers to run that text. */
  #markStale() {
    this.element.classList.toggle("stale", (this.#ran ?? this.cell.source) !== this.cell.source);
    const stops = this.#jobs.size > 0 && !this.runsOldText;
    this.#runButton.replaceChildren(icon(stops ? Square : Play));
    this.#runButton.ariaLabel = this.#runButton.title = stops ? "Stop cell" : "Run cell";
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
        this.#markStale();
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
