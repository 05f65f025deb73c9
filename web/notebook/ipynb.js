// The notebook as data, and its file format: Jupyter's nbformat 4.

/**
 * @typedef {{output_type: "stream", name: string, text: string}} StreamOutput
 * @typedef {{output_type: "error", ename: string, evalue: string, traceback: string[]}} ErrorOutput
 * @typedef {object} RichOutput
 * @property {"display_data" | "execute_result"} output_type
 * @property {Record<string, unknown>} data
 * @property {object} metadata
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

/** @param {Notebook} notebook */
export function toIpynb({ title, cells, metadata }) {
  return {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec: KERNEL, language_info: { name: "python" }, ...metadata, title },
    cells: cells.map((cell) => ({
      id: cell.id,
      cell_type: cell.type,
      metadata: cell.metadata,
      source: cell.source.split(/(?<=\n)/),
      ...(cell.type === "code"
        ? { execution_count: cell.count, outputs: cell.outputs }
        : { attachments: cell.attachments }),
    })),
  };
}

/**
 * Read a parsed .ipynb file. It is untrusted: every field is brought to its expected type.
 * @param {any} file
 * @param {string} fallbackTitle
 * @returns {Notebook}
 */
export function fromIpynb(file, fallbackTitle) {
  if (typeof file?.nbformat === "number" && file.nbformat !== 4) {
    throw new Error(`it has notebook format ${file.nbformat}, and this page reads format 4`);
  }
  if (file?.nbformat !== 4 || !Array.isArray(file.cells)) {
    throw new Error("it is not a Jupyter notebook");
  }
  const metadata = asRecord(file.metadata);
  const usedIds = new Set();
  const cells = asList(file.cells).map((entry) => {
    const cell = readCell(asRecord(entry));
    if (usedIds.has(cell.id)) cell.id = newId();
    usedIds.add(cell.id);
    return cell;
  });
  return { title: asText(metadata.title) || fallbackTitle, cells, metadata };
}

/**
 * @param {Record<string, any>} entry
 * @returns {Cell}
 */
function readCell(entry) {
  const type = ["code", "markdown"].includes(entry.cell_type) ? entry.cell_type : "raw";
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
  const rich = { data: asRecord(entry.data), metadata: asRecord(entry.metadata) };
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
