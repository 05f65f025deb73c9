/** A file as it arrives from the network. A download that breaks goes on where it stopped. */

import { OnnxideError } from "../common/errors.js";
import { count } from "./files.js";
import { RETRIES, discard, reason } from "./remote.js";

/** @import { OpenFile } from "./files.js" */
/** @import { Remote } from "./remote.js" */

const TAIL_TIMEOUT_MS = 3000;
/** A connection that the network has dropped may stay open, and silent, for many minutes. */
const SILENCE_MS = 30_000;

/**
 * What tells this state of a file from a later one. Without it, nothing is kept or resumed.
 * @param {Response} response
 * @param {string | number | null} [length] Of the whole file.
 */
export function versionOf({ headers }, length = headers.get("content-length")) {
  const [tag, modified] = [headers.get("etag"), headers.get("last-modified")];
  // Dates count whole seconds, so a file written in this second could change again unnoticed.
  if (!tag && (!modified || modified === headers.get("date"))) return undefined;
  return [tag, modified, tag ? "" : length].join("|");
}

/**
 * Tags decide alone: mirrors of one file differ in its date. A server that compresses some
 * responses marks their tag as weak, and the bytes that we get are the same.
 * @param {string | null | undefined} a @param {string | null | undefined} b
 */
export function sameVersion(a, b) {
  const essence = (/** @type {string} */ version) =>
    version.replace(/^(?:W\/)?([^|].*)\|[^|]*\|$/, "$1");
  return Boolean(a && b && essence(a) === essence(b));
}

/**
 * @param {Response} response The whole file.
 * @param {Remote} remote
 * @returns {OpenFile}
 */
export function networkFile(response, remote) {
  const { name, signal } = remote;
  const { headers } = response;
  const length = Number(headers.get("content-length") ?? NaN);
  const size = length >= 0 && !headers.has("content-encoding") ? length : undefined;
  // Another origin hides Content-Encoding.
  const exact = size !== undefined && response.type !== "cors";
  const version = versionOf(response);
  let reader = response.body?.getReader();
  /** Where in the file `reader` is, and where the file ends if a response has said so for sure. */
  let [at, end] = [0, exact ? size : undefined];

  /** @param {number} start */
  function rangeFrom(start) {
    const [tag, modified] = [headers.get("etag"), headers.get("last-modified")];
    const guard = tag ? !tag.startsWith("W/") && tag : version && modified;
    // If-Range needs a preflight, which many hosts refuse. `fileSize` makes the same check.
    const conditional = guard && response.type !== "cors" && { "if-range": guard };
    return { range: `bytes=${start}-`, ...conditional };
  }

  /** The file's size or NaN, if `part` is of the same file from `start` on. @param {Response} part @param {number} start */
  function fileSize(part, start) {
    if (part.status !== 206 || part.headers.has("content-encoding")) return undefined;
    // Another origin may hide Content-Range too.
    const range = /(\d+)-\d+\/(\d+)/.exec(part.headers.get("content-range") ?? "");
    const total = range ? +range[2] : start + Number(part.headers.get("content-length") ?? NaN);
    if ((range && +range[1] !== start) || (exact && total && total !== size)) return undefined;
    return !version || sameVersion(version, versionOf(part, total)) ? total : undefined;
  }

  /** @param {number} start */
  async function reopen(start) {
    let again = await remote.get({ headers: rangeFrom(start), cache: "no-store" }, RETRIES).catch(
      // A server may refuse ranges outright, and a range that starts at the very end.
      (error) => (error.constructor === OnnxideError ? undefined : Promise.reject(error)),
    );
    const total = again && fileSize(again, start);
    if (again && total !== undefined) [at, end] = [start, total || end];
    else {
      if (again?.status !== 200) {
        if (again) discard(again);
        again = await remote.get({ cache: "no-store" }, RETRIES);
      }
      if (!sameVersion(version, versionOf(again))) {
        discard(again);
        throw new OnnxideError("load", "The file has changed on the server since: load it again");
      }
      at = 0;
    }
    reader = again.body?.getReader();
  }

  /** The next chunk that goes past `position`, from there on. @param {number} position */
  async function read(position) {
    for (;;) {
      let silent = false;
      const hangUp = () => ((silent = true), reader?.cancel().catch(() => {}));
      const timer = version ? setTimeout(hangUp, SILENCE_MS) : undefined;
      const chunk = (await reader?.read().finally(() => clearTimeout(timer)))?.value;
      if (silent) throw new Error("The server went silent");
      if (!chunk && at < Math.max(position, end ?? 0)) throw new Error("The response ended early");
      if (!chunk) return undefined;
      at += chunk.length;
      if (at > position) return chunk.subarray(chunk.length - (at - position));
    }
  }

  return {
    name,
    size,
    exact,
    position: 0,
    async next() {
      /** @param {unknown} cause */
      const broken = (cause) => {
        signal?.throwIfAborted();
        const got = `the download broke off after ${count(this.position)} bytes`;
        return new OnnxideError("load", `${name} is truncated: ${got}. ${reason(cause)}`);
      };
      // Only attempts that bring nothing count, so a bad line gets there in the end.
      for (let attempt = 0; ; attempt++) {
        try {
          const chunk = await read(this.position);
          this.position += chunk?.length ?? 0;
          return chunk;
        } catch (error) {
          if (!version || attempt > RETRIES) throw broken(error);
        }
        if (attempt) await remote.pause(attempt - 1);
        await reopen(this.position).catch((error) => Promise.reject(broken(error)));
      }
    },
    async tail(start) {
      if (headers.get("accept-ranges") !== "bytes") return undefined;
      // A server that takes one request at a time will not answer while the first is open.
      const giveUp = new AbortController();
      const timer = setTimeout(() => giveUp.abort(), TAIL_TIMEOUT_MS);
      try {
        const part = await remote.fetch({
          headers: rangeFrom(start),
          cache: "no-store",
          signal: signal ? AbortSignal.any([signal, giveUp.signal]) : giveUp.signal,
        });
        if (fileSize(part, start) === undefined) return undefined;
        const bytes = new Uint8Array(await part.arrayBuffer());
        return start + bytes.length === size ? bytes : undefined;
      } catch {
        return undefined;
      } finally {
        clearTimeout(timer);
        giveUp.abort();
      }
    },
    close: async () => reader?.cancel().catch(() => {}),
  };
}
