/** The bridge methods that runtime/loading.py calls. */

import { openUrl } from "./cache.js";
import { localFile, peek, resolveUrl, seekableFile, urlName, watch } from "./files.js";
import { gpuSink, readRanges } from "./ranges.js";
import { stripModel } from "./strip.js";

/** @import { OpenFile } from "./files.js" */
/** @import { Constants, Range } from "./ranges.js" */

/**
 * @typedef {object} Source One of `url`, `blob` and `size` says where the bytes are.
 * @property {number} index What Python knows the file by.
 * @property {string} name
 * @property {string} [url]
 * @property {number} [blob] Its place among the call's blobs.
 * @property {number} [size] Python holds the file, and sends the parts that are asked for.
 */

/**
 * @typedef {object} Context
 * @property {AbortSignal} signal
 * @property {(message: any, blobs?: Uint8Array[]) => any} emit
 * @property {{constants: Constants}} session
 */

/** Enough to recognise a file of another kind. */
const HEAD_BYTES = 256;
const PROGRESS_INTERVAL_MS = 50;
const PARALLEL_FILES = 4;

/** @type {Map<number, (bytes: Uint8Array) => void>} Reads that wait for `supplyBytes`. */
const awaitedReads = new Map();
let nextTicket = 0;

export const methods = {
  /**
   * Read a model. Its large tensors go to the session's constants and the rest is the reply.
   * @param {any} message
   * @param {unknown[]} blobs
   * @param {Context} context
   */
  async loadModel(message, blobs, context) {
    const { emit, signal, session } = context;
    const report = progress(emit);
    return withFile(message.source, blobs, message.cache, context, async (file) => {
      /** @type {OpenFile} */
      const watched = watch(file, (loaded) => report(loaded, file.size));
      const { model, weights } = await stripModel(watched, session.constants, {
        ...message.options,
        signal,
        async onOutline({ nodes, before, after, afterLength }) {
          const parts = after ? [nodes, before, after] : [nodes, before];
          await emit({ event: "outline", afterLength: afterLength ?? null }, parts);
        },
      });
      return { reply: { weights, size: file.position }, blobs: [model] };
    });
  },

  /**
   * Read data files. Each lists `[offset, length, id]`; what has no id is the reply, end to end.
   * @param {{files: {source: Source, ranges: [number, number, number?][], extent: number}[],
   *   cache: boolean}} message
   * @param {unknown[]} blobs
   * @param {Context} context
   */
  async loadData({ files, cache }, blobs, context) {
    const { constants } = context.session;
    const forHost = files.flatMap((file) => file.ranges).filter(([, , id]) => id === undefined);
    const small = new Uint8Array(forHost.reduce((sum, [, length]) => sum + length, 0));
    let used = 0;
    /** @type {(range: [number, number, number?]) => Range} */
    const toRange = ([offset, length, id]) => {
      if (id !== undefined) return { offset, length, open: () => gpuSink(constants, id, length) };
      let at = used;
      used += length;
      const sink = (/** @type {Uint8Array} */ bytes) => {
        small.set(bytes, at);
        at += bytes.length;
      };
      return { offset, length, open: () => sink };
    };
    const queue = files.map((file) => ({ ...file, ranges: file.ranges.map(toRange) }));

    const report = progress(context.emit);
    const total = files.reduce((sum, file) => sum + file.extent, 0);
    let loaded = 0;
    const failure = new AbortController();
    const signal = AbortSignal.any([context.signal, failure.signal]);
    async function work() {
      for (let job; !signal.aborted && (job = queue.shift());) {
        const { source, ranges, extent } = job;
        let counted = 0;
        await withFile(source, blobs, cache, { ...context, signal }, (file) => {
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
    return { reply: {}, blobs: [small] };
  },

  /**
   * For a saved plan: a weight's bytes or, if it was freed, those of what it was repacked into.
   * @param {{id: number}} message
   * @param {unknown[]} _blobs
   * @param {{session: import("../executor/run/session.js").Session}} context
   */
  async readWeight({ id }, _blobs, { session: { constants, workspace } }) {
    const holder = constants.stores.has(id) ? id : (workspace.replaced.get(id) ?? id);
    return { reply: holder, blobs: [await constants.read(holder)] };
  },

  /**
   * Python's answer to a "read" event.
   * @param {{ticket: number}} message
   * @param {Uint8Array[]} blobs
   */
  async supplyBytes({ ticket }, [bytes]) {
    awaitedReads.get(ticket)?.(bytes);
    return { reply: {}, blobs: [] };
  },
};

/**
 * Open a file, let Python look at how it begins, and use it.
 * @template T
 * @param {Source} source
 * @param {unknown[]} blobs
 * @param {boolean} cache
 * @param {Context} context
 * @param {(file: OpenFile) => Promise<T>} use
 */
async function withFile(source, blobs, cache, context, use) {
  let file = await open(source, blobs, cache, context);
  let complete = false;
  try {
    if (source.size === undefined) {
      const [head, rewound] = await peek(file, HEAD_BYTES);
      file = rewound;
      await context.emit({ event: "head", index: source.index, name: file.name }, [head]);
    }
    const result = await use(file);
    complete = true;
    return result;
  } finally {
    await file.close(complete);
  }
}

/**
 * @param {Source} source
 * @param {unknown[]} blobs
 * @param {boolean} cache
 * @param {Context} context
 */
async function open({ index, name, url, blob, size = 0 }, blobs, cache, { signal, emit }) {
  if (url !== undefined) {
    const resolved = resolveUrl(url);
    return openUrl(resolved, `${name} ${urlName(resolved)}`.trim(), { cache, signal });
  }
  if (blob !== undefined) return localFile(name, blobs[blob]);
  return seekableFile(name, size, async (start, end) => {
    signal.throwIfAborted();
    const ticket = nextTicket++;
    let stop = () => {};
    try {
      return await new Promise((resolve, reject) => {
        awaitedReads.set(ticket, resolve);
        stop = () => reject(signal.reason);
        signal.addEventListener("abort", stop);
        Promise.resolve(emit({ event: "read", index, start, end, ticket }, [])).catch(reject);
      });
    } finally {
      awaitedReads.delete(ticket);
      signal.removeEventListener("abort", stop);
    }
  });
}

/**
 * Tell Python of progress, but not so often that it slows the download.
 * @param {Context["emit"]} emit
 */
function progress(emit) {
  let last = -Infinity;
  return async (/** @type {number} */ loaded, /** @type {number | undefined} */ total) => {
    if (performance.now() - last < PROGRESS_INTERVAL_MS) return;
    await emit({ event: "progress", loaded, total: total && total >= loaded ? total : null }, []);
    last = performance.now();
  };
}
