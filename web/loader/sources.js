/** Where a model and its data files are: at a URL, on Node's disk, or in memory. */

import { OnnxideError } from "../common/errors.js";
import { openUrl } from "./cache.js";
import { localFile, resolveUrl, seekableFile, urlName } from "./files.js";

/** @import { OpenFile } from "./files.js" */

/** @typedef {{cache?: boolean, signal?: AbortSignal, headers?: unknown}} OpenOptions */

/**
 * @typedef {object} Source
 * @property {(options: OpenOptions) => Promise<OpenFile>} open
 * @property {(place: Place, isUnique: boolean) => Promise<Source> | Source} [beside] The data file
 *   that lies with it. `isUnique`: no other has its base name.
 * @property {string} [origin] That of its URL.
 */

/**
 * A data file, as the model names it.
 * @typedef {object} Place
 * @property {string} location
 * @property {string} relative The location as a plain relative path, unless there is a `refusal`.
 * @property {string} [refusal] Why it may not be looked for beside the model.
 */

const DATA_FILE = "the data file";

/**
 * @param {unknown} given A URL, a path under Node, a Blob, an ArrayBuffer or a view of one.
 * @param {string} role Goes before a URL or a path in errors.
 * @param {string} name What errors call anything else.
 * @returns {Source}
 */
export function sourceOf(given, role, name) {
  if (given === "") throw new OnnxideError("input", `${name} is an empty string, not a URL`);
  if (typeof given !== "string" && !(given instanceof URL)) {
    const named = given instanceof File && given.name ? `${role} ${given.name}`.trim() : name;
    const file = localFile(named, given);
    return { open: async () => ({ ...file }) };
  }
  const paths = globalThis.process?.getBuiltinModule?.("node:path");
  if (paths && /^file:/i.test(`${given}`)) {
    return onDisk(process.getBuiltinModule("node:url").fileURLToPath(given), role);
  }
  // One letter before a colon is a drive.
  const isPath = paths && !globalThis.location && !/^\s*[a-z][\w+.-]+:/i.test(`${given}`);
  return isPath ? onDisk(paths.resolve(`${given}`), role) : atUrl(resolveUrl(given), role);
}

/** Whether to keep it, and read it again when the device is lost. Bytes may have changed by then. @param {unknown} given */
export const canReread = (given) =>
  typeof given === "string" || given instanceof URL || given instanceof Blob;

/** @param {URL} url @param {string} role @returns {Source} */
function atUrl(url, role) {
  /** @type {Source["open"]} */
  const open = (options) => openUrl(url, `${role} ${urlName(url)}`.trim(), options);
  if (!url.protocol.startsWith("http")) return { open };
  return {
    open,
    origin: url.origin,
    // Not where a redirect led: a hub sends each file to an address of its own.
    beside({ relative }) {
      const path = relative.split("/").map(encodeURIComponent).join("/");
      return atUrl(new URL(`./${path}`, url), DATA_FILE);
    },
  };
}

/** @param {string} path @param {string} role @returns {Source} */
function onDisk(path, role) {
  const disk = process.getBuiltinModule("node:fs/promises");
  const { dirname, join, sep } = process.getBuiltinModule("node:path");
  // A relative URL is taken for a path here, and its query may hold a token.
  const name = `${role} ${path.replace(/\?\w+=.*/s, "")}`.trim();
  /** @param {any} error @returns {never} */
  const fail = (error) => {
    const absent = error.code === "ENOENT";
    const problem = absent ? `${name} was not found` : `could not read ${name}: ${error.message}`;
    throw new OnnxideError("load", problem);
  };
  return {
    async open() {
      const status = await disk.stat(path).catch(fail);
      if (!status.isFile()) throw new OnnxideError("load", `${name} is not a file`);
      const handle = await disk.open(path).catch(fail);
      const file = seekableFile(name, status.size, async (start, end) => {
        const bytes = new Uint8Array(end - start);
        const { bytesRead } = await handle.read(bytes, 0, bytes.length, start).catch(fail);
        return bytes.subarray(0, bytesRead);
      });
      return { ...file, close: () => handle.close() };
    },
    async beside({ location, relative }) {
      const data = join(dirname(path), relative);
      const target = await disk.realpath(data).catch(() => null);
      const [folder, model] = await Promise.all([dirname(path), path].map((x) => disk.realpath(x)));
      // A Hugging Face cache links both the model and its data into one other folder.
      if (target && !target.startsWith(join(folder, sep)) && dirname(target) !== dirname(model)) {
        throw new OnnxideError(
          "load",
          `the external data location '${location}' is outside the model's folder, which is not ` +
            "allowed; if you trust that file, give it in externalData",
        );
      }
      return onDisk(data, DATA_FILE);
    },
  };
}

/**
 * Find the data file at `place`, one of a model's `places`.
 * @param {Place} place @param {Place[]} places @param {Source} model
 * @param {Map<string, Source>} given By the names that the caller gave them.
 * @param {(location: string) => string} option How the caller's language would give this one.
 */
export async function dataSource(place, places, model, given, option) {
  const { location, relative, refusal } = place;
  const exact = given.get(location);
  if (exact) return exact;
  if (refusal) throw new OnnxideError("load", refusal);
  // A file that was dropped on a page has lost its folder.
  const baseOf = (/** @type {string} */ path) => path.slice(path.lastIndexOf("/") + 1);
  const base = baseOf(relative);
  const isUnique = places.filter((other) => baseOf(other.location) === base).length === 1;
  const found =
    given.get(relative) ?? ((isUnique && given.get(base)) || model.beside?.(place, isUnique));
  if (found) return found;
  const names = [...given.keys()].sort().map((name) => `'${name}'`);
  throw new OnnxideError(
    "load",
    `${DATA_FILE} '${location}' is missing: the model keeps weights there and has no folder to ` +
      `look in. Give it as ${option(location)}${names.length ? ` (it has [${names.join(", ")}])` : ""}`,
  );
}
