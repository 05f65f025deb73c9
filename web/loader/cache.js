/** Open a URL, through the store of kept downloads if asked. The store never fails a load. */

import { networkFile, sameVersion, versionOf } from "./download.js";
import { localFile } from "./files.js";
import { Remote, Unavailable, discard } from "./remote.js";
import { FileStore } from "./store.js";

/** @import { OpenFile } from "./files.js" */

/**
 * @param {URL} url
 * @param {string} name
 * @param {{cache?: boolean, signal?: AbortSignal, headers?: unknown}} options
 * @returns {Promise<OpenFile>}
 */
export async function openUrl(url, name, { cache = false, signal, headers }) {
  const remote = new Remote(url, name, { signal, headers });
  const store = cache && url.protocol.startsWith("http") ? await FileStore.open() : undefined;
  // Without revalidation, the HTTP cache may pair a new model with an old data file.
  if (!store) return networkFile(await remote.get({ cache: "no-cache" }), remote);

  const kept = await store.find(url).catch(() => undefined);
  const copy = async () =>
    kept?.read().then(
      (blob) => localFile(name, blob),
      () => undefined,
    );
  const ifSame = async (/** @type {Response | undefined} */ response) =>
    response?.ok && sameVersion(kept?.version, versionOf(response)) ? copy() : undefined;

  if (kept) {
    const head = remote.fetch({ method: "HEAD", cache: "no-store" });
    const file = await ifSame(await head.catch(() => undefined));
    if (file) return file;
  }
  let response;
  try {
    // A visitor who is offline should not wait for a copy that is at hand.
    response = await remote.get({ cache: "no-store" }, kept ? 0 : undefined);
  } catch (error) {
    const file = error instanceof Unavailable && (await copy());
    if (file) return file;
    throw error;
  }
  // The server may refuse only HEAD, as one with signed URLs does.
  const same = await ifSame(response);
  if (same) return (discard(response), same);

  await kept?.remove().catch(() => {});
  const [file, version] = [networkFile(response, remote), versionOf(response)];
  return version ? recorded(file, (stream) => store.put(url, version, file.size, stream)) : file;
}

/**
 * Copy `file` into the cache as it is read. `Response.clone` would hold in memory whatever the
 * slower of the two readers has yet to see, which can be the whole model.
 * @param {OpenFile} file
 * @param {(stream: ReadableStream<Uint8Array>) => Promise<void>} put
 * @returns {OpenFile}
 */
function recorded(file, put) {
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  let failed = false;
  /** @type {(value?: unknown) => void} */
  let wake = () => {};
  const stored = put(readable).catch(() => {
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
