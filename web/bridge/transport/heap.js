// Pyodide's memory, read and written by address. A proxy for each array would cost more than the
// rest of a run, and Pyodide's own conversions of text and bytes go wrong past 2 GiB.

/** @typedef {{getBuffer(type: string): {data: Uint8Array, release(): void}}} PythonBuffer */

const decoder = new TextDecoder();
/** @type {PythonBuffer} */
let anchor;
let words = new Uint32Array(0);
/** Where in a NumPy array object the address of its elements lies. */
let dataField = 0;

/**
 * @param {PythonBuffer} array A NumPy array, through which Python's memory is found.
 * @param {number} identity Its `id`.
 */
export function anchorHeap(array, identity) {
  anchor = array;
  const address = findHeap();
  // NumPy's C interface fixes the field's place for each build of Python.
  dataField = words.indexOf(address, identity / 4) - identity / 4;
}

/** Gives the address of the anchor's bytes. */
function findHeap() {
  const held = anchor.getBuffer("u8");
  const { buffer, byteOffset } = held.data;
  held.release();
  words = new Uint32Array(/** @type {ArrayBuffer} */ (buffer));
  return byteOffset;
}

/**
 * The elements of a contiguous NumPy array, valid until Python next runs.
 * @param {number} identity The array's `id`. @param {number} length In bytes.
 */
export function inHeap(identity, length) {
  // Growth detaches the old memory, which leaves it empty.
  if (!words.length) findHeap();
  return new Uint8Array(words.buffer, words[identity / 4 + dataField], length);
}

/** @param {number[]} spans The `id` and length of each array. */
export function allInHeap(spans) {
  const views = [];
  for (let i = 0; i < spans.length; i += 2) views.push(inHeap(spans[i], spans[i + 1]));
  return views;
}

/** @param {number} address @param {number} length */
export function textAt(address, length) {
  if (!words.length) findHeap();
  return decoder.decode(new Uint8Array(words.buffer, address, length));
}
