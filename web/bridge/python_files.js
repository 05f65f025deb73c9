// The files that Python's `load` was given. runtime/sources.py describes them, and reads its own.

import { seekableFile } from "../loader/files.js";
import { sourceOf } from "../loader/sources.js";
import { unpack } from "./protocol.js";

/**
 * @typedef {object} Described One of `url`, `object` and `index` says where the bytes are.
 * @property {string} role
 * @property {string} name
 * @property {string} [url]
 * @property {number} [object] Its place among the call's JavaScript objects.
 * @property {number} [index] Python holds the file, and sends the parts that are asked for.
 * @property {boolean} [hasFolder]
 */

/**
 * @param {import("./protocol.js").Peer} python @param {number} session
 * @param {Described} described @param {unknown[]} objects
 * @returns {import("../loader/sources.js").Source}
 */
export function pythonSource(python, session, described, objects) {
  const { role, name, url, object = 0, index, hasFolder } = described;
  if (index === undefined) return sourceOf(url ?? objects[object], role, name);
  /** @param {object} message */
  const ask = async (message) =>
    unpack(await python.send("files", session, JSON.stringify({ index, ...message }), []));
  return {
    async open({ signal }) {
      const { reply: size } = await ask({ method: "size" });
      return seekableFile(name, size, async (start, end) => {
        signal?.throwIfAborted();
        return (await ask({ method: "read", start, end })).blobs[0];
      });
    },
    beside: hasFolder
      ? async ({ location }, isUnique) => {
          const { reply } = await ask({ method: "beside", location, isUnique });
          return pythonSource(python, session, reply, []);
        }
      : undefined,
  };
}
