// Every change to a notebook's list of cells, with its opposite, for undo.

/** @typedef {import("./ipynb.js").Cell} Cell */
/** @typedef {import("./ipynb.js").Notebook} Notebook */

/**
 * Makes a change. It names cells, not places, so it still works after other changes.
 * @typedef {(notebook: Notebook) => Change} Change Gives the change that takes it back.
 */

/** @type {(cell: Cell, index: number) => Change} */
export const insert = (cell, index) => (notebook) => {
  if (!notebook.cells.some(({ id }) => id === cell.id)) notebook.cells.splice(index, 0, cell);
  return remove(cell);
};

/** @type {(cell: Cell) => Change} */
export const remove = (cell) => (notebook) => {
  const index = notebook.cells.indexOf(cell);
  if (index >= 0) notebook.cells.splice(index, 1);
  return insert(cell, index < 0 ? notebook.cells.length : index);
};

/** @type {(cell: Cell, step: number) => Change} */
export const move = (cell, step) => (notebook) => {
  const { cells } = notebook;
  const index = cells.indexOf(cell);
  if (index >= 0 && cells[index + step]) cells.splice(index + step, 0, ...cells.splice(index, 1));
  return move(cell, -step);
};

/**
 * A text cell keeps its outputs out of sight, in case it becomes code again.
 * @type {(cell: Cell, type: Cell["type"]) => Change}
 */
export const convert = (cell, type) => () => {
  const back = convert(cell, cell.type);
  cell.type = type;
  return back;
};

/** @type {Change} */
export const clearOutputs = ({ cells }) => {
  const cleared = cells.map((cell) => ({ cell, outputs: cell.outputs, count: cell.count }));
  for (const cell of cells) Object.assign(cell, { outputs: [], count: null });
  return () => {
    for (const { cell, ...results } of cleared) {
      if (cell.count === null && !cell.outputs.length) Object.assign(cell, results);
    }
    return clearOutputs;
  };
};
