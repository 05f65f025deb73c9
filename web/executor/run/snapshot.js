// A run's own copy of its feeds, so that the caller may change them while it waits its turn.

import { mapTensors, release } from "../../common/values.js";

/** @typedef {import("../../common/values.js").Value} Value */

/** Smaller feeds stay on the host, where a plan that reads one needs no round trip. */
const UPLOAD_AT_ONCE = 1 << 14;

/**
 * Calls `use` with copies of `feeds`. It must retain those that it keeps past its return.
 * @template T
 * @param {import("../gpu/device.js").Device} device
 * @param {Map<string, Value>} feeds Their bytes may be borrowed.
 * @param {(snapshot: Map<string, Value>) => T} use
 */
export function withSnapshot(device, feeds, use) {
  /** @type {Value[]} */
  const uploaded = [];
  try {
    const copies = mapTensors([...feeds.values()], (tensor) => {
      const { type, dims, bytes } = tensor;
      if (!bytes) return tensor;
      if (bytes.length < UPLOAD_AT_ONCE || device.loss) return { type, dims, bytes: bytes.slice() };
      const copy = { type, dims, store: device.pool.acquire(bytes.length) };
      uploaded.push(copy);
      device.checked("validation", () => device.stream.write(copy.store, 0, bytes));
      return copy;
    });
    return use(new Map([...feeds.keys()].map((name, i) => [name, copies[i]])));
  } finally {
    release(uploaded);
  }
}
