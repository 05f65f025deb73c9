/** Open a URL, through the browser's Cache Storage if asked. The cache never fails a load. */

import { localFile, networkFile, request } from "./files.js";

/** @import { OpenFile } from "./files.js" */

const CACHE_NAME = "onnxide-models";
const VERSION_HEADER = "x-onnxide-version";

/**
 * @param {URL} url
 * @param {string} name
 * @param {{cache?: boolean, signal?: AbortSignal}} options
 * @returns {Promise<OpenFile>}
 */
export async function openUrl(url, name, { cache = false, signal }) {
  const store = cache && url.protocol.startsWith("http") ? await openStore() : undefined;
  if (!store) {
    // Without revalidation, the HTTP cache may pair a new model with an old data file.
    return networkFile(await request(url, name, { signal, cache: "no-cache" }), url, name, signal);
  }
  const kept = await store.match(url).catch(() => undefined);
  const keptVersion = kept?.headers.get(VERSION_HEADER);
  if (kept && keptVersion && (await isCurrent(url, keptVersion, signal))) {
    const blob = await kept.blob().catch(() => undefined);
    if (blob) return localFile(name, blob);
  }
  const response = await request(url, name, { signal, cache: "no-store" });
  const version = versionOf(response);
  if (kept && version && version === keptVersion) {
    // The server refuses HEAD, as one with signed URLs does, but the file is the same.
    const blob = await kept.blob().catch(() => undefined);
    if (blob) {
      response.body?.cancel().catch(() => {});
      return localFile(name, blob);
    }
  }
  if (kept) await store.delete(url).catch(() => {});
  const file = networkFile(response, url, name, signal);
  return version ? recorded(file, store, url, version) : file;
}

async function openStore() {
  try {
    return await caches.open(CACHE_NAME);
  } catch {
    return undefined; // Node, an insecure page, or storage that the user has turned off.
  }
}

/**
 * What tells this state of the file from a later one. Without it, the file is not kept.
 * @param {Response} response
 */
function versionOf({ headers }) {
  const [tag, modified] = [headers.get("etag"), headers.get("last-modified")];
  // Dates count whole seconds, so a file written in this second could change again unnoticed.
  if (!tag && (!modified || modified === headers.get("date"))) return undefined;
  return [tag, modified, tag ? "" : headers.get("content-length")].join("|");
}

/**
 * @param {URL} url
 * @param {string} version
 * @param {AbortSignal} [signal]
 */
async function isCurrent(url, version, signal) {
  try {
    const response = await fetch(url, { method: "HEAD", cache: "no-store", signal });
    return response.ok && versionOf(response) === version;
  } catch {
    signal?.throwIfAborted();
    // Offline, unless it is only HEAD that the server or its CORS rules refuse.
    return fetch(url, { cache: "no-store", signal }).then(
      (response) => (response.body?.cancel().catch(() => {}), false),
      () => (signal?.throwIfAborted(), true),
    );
  }
}

/**
 * Copy `file` into the cache as it is read. `Response.clone` would hold in memory whatever the
 * slower of the two readers has yet to see, which can be the whole model.
 * @param {OpenFile} file
 * @param {Cache} store
 * @param {URL} url
 * @param {string} version
 * @returns {OpenFile}
 */
function recorded(file, store, url, version) {
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  let failed = false;
  /** @type {(value?: unknown) => void} */
  let wake = () => {};
  const stored = store
    .put(url, new Response(readable, { headers: { [VERSION_HEADER]: version } }))
    .catch(() => {
      failed = true; // Most likely the quota is full.
      wake();
    });
  return {
    ...file,
    async next(wanted) {
      const chunk = await file.next(wanted);
      this.position = file.position;
      if (chunk && !failed) {
        await new Promise((resolve) => {
          wake = resolve;
          writer.write(chunk.slice()).then(resolve, resolve);
        });
      }
      return chunk;
    },
    async close(complete) {
      try {
        // A data file may go on past the last tensor that the model uses.
        while (complete && !failed && (await this.next(0)));
      } catch {
        complete = false;
      }
      if (complete && !failed) {
        writer.close().catch(() => {});
        await stored;
      } else {
        writer.abort().catch(() => {});
      }
      await file.close(complete);
    },
  };
}
