// The notebook as data, and its file format: Jupyter's nbformat 4.

/**
 * @typedef {{output_type: "stream", name: string, text: string}} StreamOutput
 * @typedef {{output_type: "error", ename: string, evalue: string, traceback: string[]}} ErrorOutput
 * @typedef {object} RichOutput
 * @property {"display_data" | "execute_result"} output_type
 * @property {Record<string, unknown>} data
 * @property {Record<string, any>} metadata
 * @property {number | null} [execution_count]
 * @typedef {StreamOutput | ErrorOutput | RichOutput} Output
 *
 * @typedef {"code" | "markdown" | "raw"} CellType
 * @typedef {object} Cell
 * @property {string} id
 * @property {CellType} type
 * @property {string} source
 * @property {Output[]} outputs
 * @property {number | null} count
 * @property {Record<string, any>} metadata Kept as found, for the tools that wrote it.
 * @property {Record<string, any>} [attachments]
 *
 * @typedef {{title: string, cells: Cell[], metadata: Record<string, any>}} Notebook
 */

const KERNEL = { name: "python3", display_name: "Python 3", language: "python" };

/** `crypto.randomUUID` is missing from insecure pages, where the notebook must still open. */
export function newId() {
  const words = crypto.getRandomValues(new Uint32Array(2));
  return Array.from(words, (word) => word.toString(36)).join("");
}

/**
 * @param {CellType} type
 * @returns {Cell}
 */
export function newCell(type, source = "") {
  return { id: newId(), type, source, outputs: [], count: null, metadata: {} };
}

/**
 * A file's name is its title here. A `title` among its metadata is its author's, and stays.
 * @param {Notebook} notebook
 */
export function toIpynb({ cells, metadata }) {
  return {
    nbformat: 4,
    nbformat_minor: 5,
    /** @type {Record<string, any>} */
    metadata: {
      ...metadata,
      kernelspec: { ...KERNEL, ...asRecord(metadata.kernelspec) },
      language_info: { name: "python", ...asRecord(metadata.language_info) },
    },
    cells: cells.map((cell) => ({
      id: cell.id,
      cell_type: cell.type,
      metadata: cell.metadata,
      source: cell.source.split(/(?<=\n)/),
      ...(cell.type === "code"
        ? { execution_count: cell.count, outputs: cell.outputs }
        : cell.attachments && { attachments: cell.attachments }),
    })),
  };
}

/**
 * @param {ArrayBuffer} bytes
 * @param {string} name The file's.
 */
export function readIpynb(bytes, name) {
  let file;
  try {
    file = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    const isText = error instanceof SyntaxError;
    const reason = isText ? `valid JSON (${error.message})` : "UTF-8 text, as a notebook must be";
    throw new Error(`it is not ${reason}`, { cause: error });
  }
  return fromIpynb(file, name.replace(/^.*\/|\.ipynb$/gi, "") || "Untitled");
}

/**
 * The store's form has the title, and under `onnxide_kept` what a file has no place for.
 * @param {Notebook} notebook
 */
export function toStored(notebook) {
  const file = toIpynb(notebook);
  /** @type {{title: unknown, cells: Record<string, Partial<Cell>>}} */
  const kept = { title: notebook.metadata.title, cells: {} };
  for (const { id, type, outputs, count, attachments } of notebook.cells) {
    if (type === "code" && attachments) kept.cells[id] = { attachments };
    if (type !== "code" && outputs.length) kept.cells[id] = { outputs, count };
  }
  file.metadata = { ...file.metadata, title: notebook.title, onnxide_kept: kept };
  return file;
}

/** @param {any} file */
export function fromStored(file) {
  const { title, onnxide_kept: kept, ...metadata } = asRecord(file?.metadata);
  if (kept?.title !== undefined) metadata.title = kept.title;
  const notebook = fromIpynb({ ...file, metadata }, asText(title) || "Untitled");
  for (const cell of notebook.cells) Object.assign(cell, kept?.cells[cell.id]);
  return notebook;
}

/**
 * Read a parsed .ipynb file. It is untrusted: every field is brought to its expected type.
 * @param {any} file
 * @param {string} title
 * @returns {Notebook}
 */
function fromIpynb(file, title) {
  if (typeof file?.nbformat === "number" && file.nbformat !== 4) {
    throw new Error(`it has notebook format ${file.nbformat}, and this page reads format 4`);
  }
  if (file?.nbformat !== 4 || !Array.isArray(file.cells)) {
    throw new Error('it is not a Jupyter notebook, which has "nbformat": 4 and a list of "cells"');
  }
  const metadata = asRecord(file.metadata);
  if (typeof metadata.title !== "string") delete metadata.title;
  const usedIds = new Set();
  const cells = asList(file.cells).map((entry) => {
    const cell = readCell(asRecord(entry));
    if (usedIds.has(cell.id)) cell.id = newId();
    usedIds.add(cell.id);
    return cell;
  });
  return { title, cells, metadata };
}

/**
 * @param {Record<string, any>} entry
 * @returns {Cell}
 */
function readCell(entry) {
  const type = entry.cell_type ?? "raw";
  if (!["code", "markdown", "raw"].includes(type)) {
    throw new Error(`a cell has the type ${JSON.stringify(type)}, not "code", "markdown" or "raw"`);
  }
  return {
    id: /^[\w-]{1,64}$/.test(asText(entry.id)) ? asText(entry.id) : newId(),
    type,
    source: asText(entry.source),
    outputs: type === "code" ? asList(entry.outputs).map(asRecord).flatMap(readOutput) : [],
    count: asCount(entry.execution_count),
    metadata: asRecord(entry.metadata),
    attachments: entry.attachments ? asRecord(entry.attachments) : undefined,
  };
}

/**
 * @param {Record<string, any>} entry
 * @returns {Output[]}
 */
function readOutput(entry) {
  const { output_type } = entry;
  const rich = { data: readBundle(entry.data), metadata: asRecord(entry.metadata) };
  switch (output_type) {
    case "stream":
      return [{ output_type, name: asText(entry.name), text: asText(entry.text) }];
    case "error": {
      const traceback = asList(entry.traceback).map(asText);
      return [{ output_type, ename: asText(entry.ename), evalue: asText(entry.evalue), traceback }];
    }
    case "display_data":
      return [{ output_type, ...rich }];
    case "execute_result":
      return [{ output_type, ...rich, execution_count: asCount(entry.execution_count) }];
    default:
      return [];
  }
}

/**
 * Only a type of JSON may hold anything but text.
 * @param {unknown} bundle
 */
function readBundle(bundle) {
  const forms = Object.entries(asRecord(bundle)).map(([type, form]) => {
    const isText = [form].flat().every((line) => typeof line === "string");
    return [type, isText || /^application\/(.*\+)?json$/.test(type) ? form : asText(form)];
  });
  return Object.fromEntries(forms);
}

/**
 * nbformat writes text as a string or as a list of lines.
 * @param {unknown} value
 */
export function asText(value) {
  return [value]
    .flat()
    .filter((part) => typeof part === "string")
    .join("");
}

/**
 * @param {any} value
 * @returns {Record<string, any>}
 */
function asRecord(value) {
  return value && typeof value === "object" && !Array.isArray(value) ? value : {};
}

/** @param {unknown} value */
function asList(value) {
  return Array.isArray(value) ? value : [];
}

/** @param {any} value */
function asCount(value) {
  return Number.isInteger(value) && value >= 0 ? Number(value) : null;
}
