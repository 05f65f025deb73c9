/** The places that a file can come from, behind one interface. */

import { OnnxideError } from "../common/errors.js";
import { reason } from "./remote.js";

/**
 * @typedef {object} OpenFile
 * @property {string} name What errors call it.
 * @property {number | undefined} size
 * @property {boolean} exact False if `size` may be that of a compressed transfer.
 * @property {(wanted: number) => Promise<Uint8Array | undefined>} next The next chunk, or nothing
 *   at the end. `wanted` is the first offset that the caller still needs: a file that can seek
 *   jumps there, and `position` shows whether it did.
 * @property {number} position The offset just past the latest chunk.
 * @property {(start: number) => Promise<Uint8Array | undefined>} tail The bytes from `start` on,
 *   if they can be had out of turn.
 * @property {(start: number, end: number) => Promise<Uint8Array> | Uint8Array} [read] Any of its
 *   bytes, if that costs no request.
 * @property {(complete: boolean) => Promise<void>} close `complete`: all went well.
 */

const CHUNK_BYTES = 4 << 20;
const GLANCE_BYTES = 32 << 10;

/**
 * A file that can be read at any offset.
 * @param {string} name
 * @param {number} size
 * @param {(start: number, end: number) => Promise<Uint8Array> | Uint8Array} read
 * @param {boolean} [skims] Whether most of it will be jumped over, so that chunks start small.
 * @returns {OpenFile}
 */
export function seekableFile(name, size, read, skims = false) {
  let length = 0;
  return {
    name,
    size,
    exact: true,
    position: 0,
    async next(wanted) {
      const start = Math.max(this.position, wanted);
      if (start >= size) return undefined;
      const grown = start > this.position ? 0 : 2 * length;
      length = skims ? Math.min(grown || GLANCE_BYTES, CHUNK_BYTES) : CHUNK_BYTES;
      const chunk = await read(start, Math.min(start + length, size));
      this.position = start + chunk.length;
      return chunk.length ? chunk : undefined;
    },
    read,
    tail: async (start) => read(start, size),
    close: async () => {},
  };
}

/**
 * @param {string} name
 * @param {unknown} data A Blob, a File, an ArrayBuffer or a view of one.
 * @returns {OpenFile}
 */
export function localFile(name, data) {
  if (data instanceof Blob) {
    return seekableFile(name, data.size, async (start, end) => {
      try {
        return new Uint8Array(await data.slice(start, end).arrayBuffer());
      } catch (error) {
        throw new OnnxideError("load", `could not read ${name}: ${reason(error)}`);
      }
    });
  }
  const view = data instanceof ArrayBuffer ? new Uint8Array(data) : data;
  if (!ArrayBuffer.isView(view)) {
    const kinds = "a URL, a Blob, an ArrayBuffer or a Uint8Array";
    throw new OnnxideError("input", `${name} must be ${kinds}`);
  }
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  return seekableFile(name, bytes.length, (start, end) => bytes.subarray(start, end));
}

/**
 * Resolve a URL against the page or worker.
 * @param {string | URL} url
 */
export function resolveUrl(url) {
  try {
    return new URL(url, globalThis.location?.href);
  } catch {
    // A password may hold any character, and that may be just what is wrong with the URL.
    const shown = String(url)
      .replace(/^(.*?\/\/)?.*@/s, (all, start = "") => (all.includes(":") ? start : all))
      .replace(/[?#].*/s, "");
    throw new OnnxideError("load", `${shown} was not found: it is neither a file nor a valid URL`);
  }
}

/**
 * A URL for messages: without credentials or a query, which may hold a token.
 * @param {URL} url
 */
export function urlName(url) {
  return url.protocol.startsWith("http") ? url.origin + url.pathname : `the ${url.protocol} URL`;
}

/**
 * The first bytes of a file, and the file as if they had not been read.
 * @param {OpenFile} file
 * @param {number} length
 * @returns {Promise<[Uint8Array<ArrayBuffer>, OpenFile]>}
 */
export async function peek(file, length) {
  /** @type {Uint8Array[]} */
  const chunks = [];
  const head = new Uint8Array(length);
  for (let chunk; file.position < length && (chunk = await file.next(0)); chunks.push(chunk)) {
    const at = file.position - chunk.length;
    head.set(chunk.subarray(0, length - at), at);
  }
  /** @type {OpenFile} */
  const rewound = {
    ...file,
    position: 0,
    async next(wanted) {
      const again = chunks.shift();
      const chunk = again ?? (await file.next(wanted));
      this.position = again ? this.position + again.length : file.position;
      return chunk;
    },
    close: (complete) => file.close(complete),
  };
  return [head.slice(0, file.position), rewound];
}

/**
 * `file`, reporting how far it has been read.
 * @param {OpenFile} file
 * @param {(position: number) => unknown} onRead
 * @returns {OpenFile}
 */
export function watch(file, onRead) {
  return {
    ...file,
    async next(wanted) {
      const chunk = await file.next(wanted);
      this.position = file.position;
      await onRead(file.position);
      return chunk;
    },
  };
}

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en");
}
