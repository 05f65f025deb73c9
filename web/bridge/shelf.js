// A bounded store of texts and bytes in the browser's Cache Storage. It never fails: what is
// damaged, evicted or refused is just absent. An entry is replaced whole, so tabs cannot mix theirs.

import { takeBreak } from "../common/breaks.js";

/** @typedef {string | Uint8Array} Part */

const NAME = "onnxide-plans";
/** Cache Storage wants URLs. These are never fetched. */
const BASE = "https://onnxide.invalid/";
const [MOST_BYTES, MOST_ENTRIES] = [64 << 20, 256];
const [BYTES, CHECKSUM] = ["x-onnxide-bytes", "x-onnxide-checksum"];
/** A browser may hash on the calling thread, so it gets this many bytes at a time. */
const PIECE = 1 << 20;

/** @param {Uint8Array} bytes */
async function sha256(bytes) {
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", /** @type {any} */ (bytes)));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {Part} part */
const encode = (part) => (typeof part === "string" ? new TextEncoder().encode(part) : part);

/** The hash of the hashes of their pieces. @param {Part[]} parts */
export async function digest(parts) {
  /** @type {(string | Promise<string>)[]} */
  const hashes = [];
  for (const part of parts) {
    const bytes = encode(part);
    hashes.push(typeof part);
    for (let at = 0; at < bytes.length; at += PIECE) {
      hashes.push(sha256(bytes.subarray(at, at + PIECE)));
      await takeBreak();
    }
  }
  return sha256(encode(`${await Promise.all(hashes)}`));
}

/** Each part follows a word that has its length, and in its lowest bit whether it is text. @param {Part[]} parts */
async function pack(parts) {
  const encoded = [];
  for (const part of parts) {
    await takeBreak();
    encoded.push(encode(part));
  }
  const bytes = new Uint8Array(encoded.reduce((sum, part) => sum + 4 + part.length, 0));
  const view = new DataView(bytes.buffer);
  let at = 0;
  for (const [i, part] of encoded.entries()) {
    await takeBreak();
    view.setUint32(at, part.length * 2 + Number(part !== parts[i]));
    bytes.set(part, at + 4);
    at += 4 + part.length;
  }
  return bytes;
}

/** @param {Uint8Array<ArrayBuffer>} bytes */
async function unpack(bytes) {
  /** @type {Part[]} */
  const parts = [];
  const view = new DataView(bytes.buffer);
  for (let at = 0; at < bytes.length;) {
    await takeBreak();
    const word = view.getUint32(at);
    const part = bytes.subarray(at + 4, (at += 4 + (word >>> 1)));
    parts.push(word & 1 ? new TextDecoder().decode(part) : part.slice());
  }
  return parts;
}

export class Shelf {
  /** What is yet to be written, or null to delete. A later value overtakes an earlier one. @type {Map<string, Part[] | null>} */
  static #waiting = new Map();
  static #isWriting = false;
  #cache;

  /** Gives null under Node, on an insecure page, or if the user has turned storage off. */
  static async open() {
    try {
      return new Shelf(await caches.open(NAME));
    } catch {
      return null;
    }
  }

  /** @param {Cache} cache */
  constructor(cache) {
    this.#cache = cache;
  }

  /** @param {string} key @returns {Promise<Part[] | null>} */
  async get(key) {
    const waiting = Shelf.#waiting.get(key);
    if (waiting !== undefined) return waiting;
    try {
      const response = await this.#cache.match(BASE + key);
      if (!response) return null;
      const bytes = new Uint8Array(await response.arrayBuffer());
      if (response.headers.get(CHECKSUM) !== (await digest([key, bytes]))) return null;
      return await unpack(bytes);
    } catch {
      return null;
    }
  }

  /** @param {string} key @param {Part[] | null} parts */
  put(key, parts) {
    Shelf.#waiting.set(key, parts);
    if (!Shelf.#isWriting) this.#writeAll();
  }

  /** @param {string} key */
  delete(key) {
    this.put(key, null);
  }

  async #writeAll() {
    const waiting = Shelf.#waiting;
    Shelf.#isWriting = true;
    while (waiting.size) {
      for (const [key, parts] of [...waiting]) {
        await this.#write(key, parts).catch(() => {}); // Most likely the quota is full.
        if (waiting.get(key) === parts) waiting.delete(key);
      }
      if (!waiting.size) await this.#evict().catch(() => {});
    }
    Shelf.#isWriting = false;
  }

  /** @param {string} key @param {Part[] | null} parts */
  async #write(key, parts) {
    if (!parts) return void (await this.#cache.delete(BASE + key));
    const bytes = await pack(parts);
    if (bytes.length > MOST_BYTES / 2) return;
    await this.#cache.put(
      // Listing gives the requests alone, so the size goes there.
      new Request(BASE + key, { headers: { [BYTES]: `${bytes.length}` } }),
      new Response(bytes, { headers: { [CHECKSUM]: await digest([key, bytes]) } }),
    );
  }

  /** Entries are listed in the order in which they were last written. */
  async #evict() {
    let bytes = 0;
    for (const [count, request] of [...(await this.#cache.keys())].reverse().entries()) {
      bytes += Number(request.headers.get(BYTES));
      if (bytes > MOST_BYTES || count >= MOST_ENTRIES) await this.#cache.delete(request);
    }
  }
}
