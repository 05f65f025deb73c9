// What a cell has printed, shown and raised.

import { element } from "./dom.js";
import { asText } from "./ipynb.js";
import { renderHtml, renderMarkdown } from "./sanitize.js";

/** @typedef {import("./ipynb.js").Output} Output */

const MOST_CHARACTERS = 50_000;
const MOST_LINES = 1000;
const MOST_OUTPUTS = 300;
const LEAST_IMAGE_SIDE = 128;
const CUT = "[Earlier output was dropped]\n";
// eslint-disable-next-line no-control-regex -- Terminal colours, as Jupyter stores in tracebacks.
const ANSI = /\x1b\[[\d;]*[A-Za-z]/g;

/** Shows a list of outputs and keeps that list current. However fast they come, the page stays free. */
export class OutputArea {
  element = element("div", { className: "outputs" });
  /** @type {Map<Output, HTMLElement>} An output that has changed is taken out. */
  #drawn = new Map();
  /** @type {WeakMap<Output, string>} */
  #displayIds = new WeakMap();
  #timer = 0;
  #restUntil = 0;
  #cell;

  /** @param {import("./ipynb.js").Cell} cell */
  constructor(cell) {
    this.#cell = cell;
    if (cell.type === "code") this.draw();
  }

  get #outputs() {
    return this.#cell.outputs;
  }

  /**
   * @param {Output} output
   * @param {string | null} [displayId]
   */
  add(output, displayId) {
    const last = this.#outputs.at(-1);
    if (output.output_type !== "stream") {
      this.#outputs.push(output);
      if (displayId) this.#displayIds.set(output, displayId);
    } else if (last?.output_type === "stream" && last.name === output.name) {
      last.text = tidy(last.text + output.text);
      this.#drawn.delete(last);
    } else {
      this.#outputs.push({ ...output, text: tidy(output.text) });
    }
    if (this.#outputs.length > MOST_OUTPUTS) {
      const note = /** @type {const} */ ({ output_type: "stream", name: "stderr", text: CUT });
      this.#outputs.splice(0, this.#outputs.length - MOST_OUTPUTS + 1, note);
    }
    this.#schedule();
  }

  /**
   * @param {string} displayId
   * @param {Record<string, unknown>} data
   */
  update(displayId, data) {
    for (const output of this.#outputs) {
      if (this.#displayIds.get(output) !== displayId) continue;
      Object.assign(output, { data });
      this.#drawn.delete(output);
    }
    this.#schedule();
  }

  /** Draw now what is waiting to be drawn. */
  settle() {
    if (this.#timer) this.draw();
  }

  #schedule() {
    this.#timer ||= window.setTimeout(() => {
      const start = performance.now();
      this.draw();
      this.element.getBoundingClientRect(); // Layout is most of the cost, so count it.
      // Rest in proportion to the work: a slow machine draws less often.
      this.#restUntil = performance.now() + 16 + 4 * (performance.now() - start);
    }, this.#restUntil - performance.now());
  }

  draw() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.#drawn = new Map(
      this.#outputs.map((output) => [output, this.#drawn.get(output) ?? render(output)]),
    );
    // Nodes that stay are not moved: that would stop their audio and reset their scrolling.
    const wanted = new Set(/** @type {Iterable<Element>} */ (this.#drawn.values()));
    for (const node of [...this.element.children]) if (!wanted.has(node)) node.remove();
    [...wanted].forEach((node, index) => {
      const present = this.element.children[index] ?? null;
      if (present !== node) this.element.insertBefore(node, present);
    });
  }
}

/**
 * Apply carriage returns, as a terminal would, and keep the end of a long text.
 * @param {string} text
 */
function tidy(text) {
  const lines = text.replaceAll("\r\n", "\n").split("\n");
  // A return at the very end has overwritten nothing yet.
  const overwrite = (/** @type {string} */ line) =>
    line.includes("\r") ? line.slice(line.lastIndexOf("\r", line.length - 2) + 1) : line;
  const shown = lines.slice(-MOST_LINES).map(overwrite).join("\n");
  const isCut = lines.length > MOST_LINES || shown.length > MOST_CHARACTERS;
  return isCut ? CUT + shown.slice(-MOST_CHARACTERS) : shown;
}

/**
 * @param {Output} output
 * @returns {HTMLElement}
 */
function render(output) {
  switch (output.output_type) {
    case "stream":
      return plainText(tidy(output.text), output.name === "stderr" ? "stream stderr" : "stream");
    case "error":
      return renderError(output);
    default:
      return renderBundle(output);
  }
}

/** @param {import("./ipynb.js").ErrorOutput} error */
function renderError({ ename, evalue, traceback }) {
  const stopped = ename === "KeyboardInterrupt";
  const headline = stopped
    ? element("p", {}, element("strong", {}, "Stopped"))
    : element("p", {}, element("strong", {}, ename), " ", evalue.replace(ANSI, ""));
  let text = traceback.join("\n").replace(ANSI, "");
  // The last line repeats the headline, unless Python added a hint to it.
  const ending = `${ename}: ${evalue}`;
  if (text.endsWith(ending)) text = text.slice(0, -ending.length).replace(/[\w.]{0,200}$/, "");
  text = text.replace(/^Traceback \(most recent call last\):\n/, "").trimEnd();
  const node = element("div", { className: stopped ? "error stopped" : "error" }, headline);
  if (text) node.append(element("pre", {}, text));
  return node;
}

/** @param {import("./ipynb.js").RichOutput} output */
function renderBundle({ data, metadata }) {
  const description = asText(data["text/plain"]);
  if ("text/html" in data) return renderHtml(asText(data["text/html"]));
  if ("text/markdown" in data) return renderMarkdown(asText(data["text/markdown"]));
  if ("text/latex" in data) return renderMarkdown(asText(data["text/latex"]));
  // An SVG runs no script and loads nothing when it is the source of an image.
  for (const type of ["image/svg+xml", "image/png", "image/jpeg", "image/gif"]) {
    if (!(type in data)) continue;
    const text = asText(data[type]);
    const src = type.includes("svg")
      ? `data:${type},${encodeURIComponent(text.toWellFormed())}`
      : `data:${type};base64,${text}`;
    const image = element("img", { src, alt: description });
    // A picture with no background of its own was drawn for white, unless it says otherwise.
    image.classList.toggle("on-dark", metadata.needs_background === "dark");
    if (Number(metadata[type]?.width) > 0) image.width = metadata[type].width;
    else image.onload = () => enlarge(image);
    return image;
  }
  return plainText(description, "result");
}

/** @param {HTMLImageElement} image */
function enlarge(image) {
  const side = Math.max(image.naturalWidth, image.naturalHeight);
  if (!side || side >= LEAST_IMAGE_SIDE) return;
  image.width = image.naturalWidth * Math.ceil(LEAST_IMAGE_SIDE / side);
  image.classList.add("enlarged");
}

/**
 * @param {string} text
 * @param {string} className
 */
function plainText(text, className) {
  return element("div", { className }, element("pre", {}, text.replace(ANSI, "")));
}
