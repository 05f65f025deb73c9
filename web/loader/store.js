/** The downloads that are kept in the browser's Cache Storage: their keys, and their bound. */

import { resolveUrl } from "./files.js";

const FILES = "onnxide-models";
/** Each file's size and latest use. An entry cannot be changed without writing all of it. */
const NOTES = "onnxide-model-notes";
const PLANS = "onnxide-plans";
const VERSION_HEADER = "x-onnxide-version";
const MOST_BYTES = 8 * 2 ** 30;

/** How S3, Google Cloud, CloudFront and Azure sign a URL. These never say which file is meant. */
const SIGNATURE =
  /^(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|key-pair-id|policy|signature|expires)$/i;
const AZURE_SIGNATURE = /^(sig|s[eiprstv]|sip|spr|srt|sk[estv]|sk[ot]id)$/;
/** These only grant access if the path names a file. In `/download?token=a` the token does. */
const PERMISSION = /token|^(sig|auth|authorization|jwt|hmac|exp|api_?key)$/i;
const NAMES_A_FILE = /\.(?!php$|aspx?$|jsp$|cgi$)[^./]+$/i;

/** @typedef {{key: string, bytes: number, used: number}} Note */

/** @param {string | URL} url */
const addressOf = (url) => new URL(url).origin + new URL(url).pathname;

/** One key for all signed URLs of a file. What is left of the query is hashed. @param {URL} url */
async function keyOf(url) {
  const signed = url.searchParams.has("sig") && url.searchParams.has("sv");
  const query = [...url.searchParams].filter(
    ([name]) =>
      !SIGNATURE.test(name) &&
      !(signed && AZURE_SIGNATURE.test(name)) &&
      !(PERMISSION.test(name) && NAMES_A_FILE.test(url.pathname)),
  );
  if (!query.length) return addressOf(url);
  const text = new TextEncoder().encode(JSON.stringify(query));
  return `${addressOf(url)}?${new BigUint64Array(await crypto.subtle.digest("SHA-256", text)).join("-")}`;
}

/** Any method may reject: the quota may be full, or another tab may have emptied the store. */
export class FileStore {
  #files;
  #notes;

  static async open() {
    try {
      return new FileStore(await caches.open(FILES), await caches.open(NOTES));
    } catch {
      return undefined; // Node, an insecure page, or storage that the user has turned off.
    }
  }

  /** @param {Cache} files @param {Cache} notes */
  constructor(files, notes) {
    this.#files = files;
    this.#notes = notes;
  }

  /** The copy of `url`, if there is one. @param {URL} url */
  async find(url) {
    const key = await keyOf(url);
    const kept = await this.#files.match(key);
    if (!kept) return undefined;
    const read = async () => {
      const [blob, note] = await Promise.all([kept.blob(), this.#note(key)]);
      if (note && note.bytes !== blob.size) throw new Error("the copy is damaged");
      await this.#touch(key, blob.size).catch(() => {});
      return blob;
    };
    return { version: kept.headers.get(VERSION_HEADER), read, remove: () => this.#remove(key) };
  }

  /**
   * Keep what `stream` brings, and drop the least recently used files that leave it no room.
   * @param {URL} url @param {string} version @param {number | undefined} size As announced.
   * @param {ReadableStream<Uint8Array>} stream
   */
  async put(url, version, size, stream) {
    const key = await keyOf(url);
    // The other half of the quota is the app's.
    const { quota = Infinity } = (await navigator.storage?.estimate?.()) ?? {};
    const limit = Math.min(quota / 2, MOST_BYTES);
    if (Number(size) > limit) throw new RangeError("the file is larger than the store");
    await this.#shrinkTo(limit - (size ?? 0));
    let bytes = 0;
    const counter = new TransformStream({
      transform(chunk, out) {
        if ((bytes += chunk.length) > limit) throw new RangeError("the file outgrew the store");
        out.enqueue(chunk);
      },
    });
    const headers = { [VERSION_HEADER]: version };
    await this.#files.put(key, new Response(stream.pipeThrough(counter), { headers }));
    await this.#touch(key, bytes);
    // Most likely the same file under a signature of an unknown kind. If not, it only costs time.
    for (const other of await this.list()) {
      if (other.key === key || addressOf(other.key) !== addressOf(key)) continue;
      const twin = other.bytes === bytes && (await this.#files.match(other.key));
      if (twin && twin.headers.get(VERSION_HEADER) === version) await this.#remove(other.key);
    }
    await this.#shrinkTo(limit);
  }

  /** Most recently used first. @returns {Promise<Note[]>} */
  async list() {
    const notes = [];
    for (const { url: key } of await this.#files.keys()) {
      const measure = async () => (await (await this.#files.match(key))?.blob())?.size ?? 0;
      notes.push(
        (await this.#note(key)) ?? { key, bytes: await measure().catch(() => 0), used: 0 },
      );
    }
    return notes.sort((a, b) => b.used - a.used);
  }

  /** Remove the files at this address, whatever their query. @param {URL} url */
  async removeAll(url) {
    for (const { url: key } of await this.#files.keys())
      if (addressOf(key) === addressOf(url)) await this.#remove(key);
  }

  /** @param {number} limit */
  async #shrinkTo(limit) {
    let total = 0;
    for (const { key, bytes } of await this.list())
      if ((total += bytes) > limit) await this.#remove(key);
  }

  /** @param {string} key @returns {Promise<Note | undefined>} */
  async #note(key) {
    const note = await (await this.#notes.match(key))?.json().catch(() => undefined);
    return Number.isFinite(note?.bytes + note?.used) ? { ...note, key } : undefined;
  }

  /** @param {string} key @param {number} bytes */
  #touch(key, bytes) {
    return this.#notes.put(key, Response.json({ bytes, used: Date.now() }));
  }

  /** @param {string} key */
  async #remove(key) {
    await Promise.all([this.#files.delete(key), this.#notes.delete(key)]);
  }
}

/** The files that `cache: true` has kept, most recently used first. */
export async function cachedFiles() {
  const notes = (await (await FileStore.open())?.list()) ?? [];
  return notes.map(({ key, bytes, used }) => ({ url: addressOf(key), bytes, lastUsed: used }));
}

/** Remove one kept file, or else all of them and all compiled plans. @param {string | URL} [url] */
export async function clearCache(url) {
  const resolved = url == null ? undefined : resolveUrl(url);
  const store = await FileStore.open();
  if (resolved) await store?.removeAll(resolved);
  else if (store) await Promise.all([FILES, NOTES, PLANS].map((name) => caches.delete(name)));
}
