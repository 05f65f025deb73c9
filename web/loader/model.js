/** Read a model's files. Large tensors go to the GPU, and the compiler is given the rest. */

import { peek, seekableFile, watch } from "./files.js";
import { gpuSink, readRanges } from "./ranges.js";
import { stripModel } from "./strip.js";

/** @import { OpenFile } from "./files.js" */
/** @import { Constants, Range } from "./ranges.js" */
/** @import { Outline } from "./strip.js" */

/**
 * @typedef {object} Reading
 * @property {Constants} constants
 * @property {AbortSignal} signal
 * @property {(loaded: number, total: number | undefined) => unknown} onProgress
 */

/**
 * @typedef {object} DataFile
 * @property {(signal: AbortSignal) => Promise<OpenFile>} open
 * @property {[offset: number, length: number, id?: number][]} ranges One with no id is for the host.
 * @property {number} extent
 */

/** @typedef {{name: string, head: Uint8Array}} Beginning Enough to recognise a file of another kind. */

/** As in onnx_io, which a cached plan cannot ask. A test compares them. */
export const STRIPPING = {
  threshold: 16 << 10,
  types: [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26],
  maxTensorBytes: 4 * 2 ** 30,
  maxGraphBytes: 2 ** 30,
};
const HEAD_BYTES = 256;
const PROGRESS_INTERVAL_MS = 50;
const PARALLEL_FILES = 4;

/**
 * @param {OpenFile} opened @param {Reading} reading
 * @param {(beginning: Beginning) => Promise<unknown>} onBeginning
 * @param {(outline: Outline) => Promise<unknown>} onOutline
 */
export function readModel(opened, { constants, signal, onProgress }, onBeginning, onOutline) {
  const report = paced(onProgress);
  return withFile(opened, async (file, head) => {
    await onBeginning({ name: file.name, head });
    const watched = watch(file, (loaded) => report(loaded, file.size));
    const stripped = await stripModel(watched, constants, { ...STRIPPING, signal, onOutline });
    return { ...stripped, size: file.position };
  });
}

/**
 * What `readModel` will give, but sooner: this jumps over the weights. Nothing, if the file cannot.
 * @param {OpenFile} file @param {AbortSignal} signal
 */
export async function skimModel({ name, size = 0, read }, signal) {
  if (!read) return undefined;
  const options = { ...STRIPPING, signal, onOutline: async () => {} };
  return stripModel(seekableFile(name, size, read, true), null, options);
}

/** Whether some ranges are for the host, and all near their files' starts, as torch writes them. @param {DataFile[]} files */
export function hostRangesComeFirst(files) {
  const shares = files.flatMap(({ ranges, extent }) =>
    ranges.flatMap(([offset, length, id]) => (id === undefined ? (offset + length) / extent : [])),
  );
  return shares.length > 0 && shares.every((share) => share <= 1 / 8);
}

/**
 * Gives the ranges that are for the host, end to end.
 * @param {DataFile[]} files
 * @param {Reading} reading
 * @param {(beginning: Beginning) => Promise<unknown>} onBeginning
 * @param {(small: Uint8Array) => void} onSmall Gets the same as soon as it is whole, unless it is empty.
 */
export async function readData(files, reading, onBeginning, onSmall) {
  const { constants, onProgress, signal: given } = reading;
  const forHost = files.flatMap((file) => file.ranges).filter(([, , id]) => id === undefined);
  const small = new Uint8Array(forHost.reduce((sum, [, length]) => sum + length, 0));
  let [used, arrived] = [0, 0];
  /** @type {(range: [number, number, number?]) => Range} */
  const toRange = ([offset, length, id]) => {
    if (id !== undefined) return { offset, length, open: () => gpuSink(constants, id, length) };
    let at = used;
    used += length;
    const sink = (/** @type {Uint8Array} */ bytes) => {
      small.set(bytes, at);
      at += bytes.length;
      if ((arrived += bytes.length) === small.length) onSmall(small);
    };
    return { offset, length, open: () => sink };
  };
  const queue = files.map((file) => ({ ...file, ranges: file.ranges.map(toRange) }));

  const report = paced(onProgress);
  const total = files.reduce((sum, file) => sum + file.extent, 0);
  let loaded = 0;
  const failure = new AbortController();
  const signal = AbortSignal.any([given, failure.signal]);
  async function work() {
    for (let job; !signal.aborted && (job = queue.shift());) {
      const { open, ranges, extent } = job;
      let counted = 0;
      await withFile(await open(signal), async (file, head) => {
        await onBeginning({ name: file.name, head });
        const watched = watch(file, (position) => {
          loaded += Math.min(position, extent) - counted;
          counted = Math.min(position, extent);
          return report(loaded, total);
        });
        return readRanges(watched, ranges, signal);
      });
    }
  }
  // All of them stop before the first error is thrown, so that none writes to a closed session.
  const workers = Array.from({ length: PARALLEL_FILES }, work);
  await Promise.all(workers.map((worker) => worker.catch((error) => failure.abort(error))));
  signal.throwIfAborted();
  return small;
}

/**
 * @template T
 * @param {OpenFile} opened @param {(file: OpenFile, head: Uint8Array) => Promise<T>} use
 */
async function withFile(opened, use) {
  let complete = false;
  try {
    const [head, file] = await peek(opened, HEAD_BYTES);
    const result = await use(file, head);
    complete = true;
    return result;
  } finally {
    await opened.close(complete);
  }
}

/** Report progress, but not so often that it slows the download. @param {Reading["onProgress"]} onProgress */
function paced(onProgress) {
  let reported = -Infinity;
  return async (/** @type {number} */ loaded, /** @type {number | undefined} */ total) => {
    if (performance.now() - reported >= PROGRESS_INTERVAL_MS) {
      await onProgress(loaded, total && total >= loaded ? total : undefined);
      reported = performance.now();
    }
  };
}
