// Joins what two tabs have done to one notebook.

/** @typedef {import("./ipynb.js").Notebook} Notebook */
/** @typedef {import("./ipynb.js").Cell} Cell */

/** @param {Cell} cell */
const textOf = ({ type, source, metadata, attachments }) => ({
  type,
  source,
  metadata,
  attachments,
});
/** @param {Cell} cell */
const resultsOf = ({ outputs, count }) => ({ outputs, count });
/** @param {Notebook} notebook */
const orderOf = ({ cells }) => cells.map((cell) => cell.id);
/** @type {(a: unknown, b: unknown) => boolean} */
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * A copy that later changes do not reach. It shares the text and pictures, so it costs little.
 * @param {Notebook} notebook
 * @returns {Notebook}
 */
export function snapshot(notebook) {
  const copy = (/** @type {Cell} */ cell) => ({
    ...cell,
    outputs: cell.outputs.map((output) => ({ ...output })),
  });
  return { ...notebook, cells: notebook.cells.map(copy) };
}

/**
 * Bring into `ours` what `theirs` has changed since `base`. Of two runs of a cell, ours stays.
 * @param {Notebook} base
 * @param {Notebook} ours
 * @param {Notebook} theirs
 * @returns {Set<Cell> | undefined} The cells that changed. If edits clash, nothing does.
 */
export function merge(base, ours, theirs) {
  let clash = false;
  /**
   * Whether to take theirs.
   * @template T
   * @param {(side: T) => unknown} part
   * @param {T[]} sides The base, ours and theirs.
   */
  const isTheirs = (part, sides, mayClash = true) => {
    const [before, mine, other] = sides.map(part);
    if (same(other, before) || same(other, mine)) return false;
    clash ||= mayClash && !same(mine, before);
    return same(mine, before);
  };
  const notebooks = [base, ours, theirs];
  const byId = notebooks.map(({ cells }) => new Map(cells.map((cell) => [cell.id, cell])));
  const order = orderOf(isTheirs(orderOf, notebooks) ? theirs : ours);
  const { title } = isTheirs((notebook) => notebook.title, notebooks) ? theirs : ours;

  /** @type {[Cell, Partial<Cell>][]} */
  const changes = [];
  for (const before of base.cells) {
    const [mine, other] = [byId[1].get(before.id), byId[2].get(before.id)];
    if (mine && other) {
      const sides = [before, mine, other];
      if (isTheirs(textOf, sides)) changes.push([mine, textOf(other)]);
      if (isTheirs(resultsOf, sides, false)) changes.push([mine, resultsOf(other)]);
    } else {
      // One has deleted it, which the other must not have edited.
      clash ||= !same(textOf(mine ?? other ?? before), textOf(before));
    }
  }
  if (clash) return undefined;
  for (const [cell, change] of changes) Object.assign(cell, change);
  ours.title = title;
  ours.cells = order.flatMap((id) => byId[1].get(id) ?? byId[2].get(id) ?? []);
  return new Set(changes.map(([cell]) => cell));
}
