// What Python's own interface asks of the executor. A transport carries it: see protocol.js.

import { OnnxideError } from "../common/errors.js";
import { requestDevice } from "../executor/gpu/device.js";
import { providePictureShaders } from "../executor/gpu/pictures/kit.js";
import { executeProfiled } from "../executor/run/averaging.js";
import { Cancellation } from "../executor/run/cancellation.js";
import { readTensor } from "../executor/run/feeds.js";
import { withSnapshot } from "../executor/run/snapshot.js";
import { adoptDevice, defaultDevice, deviceById, devices, idOf } from "./devices.js";
import { generationMethods, generationQueries } from "./generation.js";
import * as marshal from "./marshal.js";
import { Model } from "./model.js";
import { pageMethods } from "./page.js";
import { failure, unpack } from "./protocol.js";
import { pythonSource } from "./python_files.js";

export { adoptDevice, deviceById };

/** @import { Value } from "../common/values.js" */
/** @import { Session } from "../executor/run/session.js" */
/** @import { Listener } from "./protocol.js" */

/** @typedef {{reply?: any, blobs?: any[]}} Reply */

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {AbortSignal} signal
 * @property {Session} session
 * @property {(reply: Reply | void) => void} respond Replies at once, before the method returns.
 */

/**
 * A transport that shares Python's memory has it make a run's results while the GPU works. It gives
 * the function that fills them and ends the call, or null if they have to go as a reply.
 * @typedef {(id: number, names: string[], results: Value[], repeatable: boolean) => ((fetched: Uint8Array[]) => void) | null} Reserve
 */

/** @type {Listener} */
let listener = () => {};
/** @type {Reserve | undefined} */
let reserve;
/** @type {Map<number, Model>} */
export const models = new Map();
/** @type {Map<number, AbortController | Cancellation>} */
const running = new Map();
let nextId = 1;

/** @param {number} id */
function modelById(id) {
  const model = models.get(id);
  if (!model) throw new OnnxideError("closed", "the session was closed");
  return model;
}

/** Python, as a compiler and as the holder of files. @type {import("./protocol.js").Peer} */
export const python = {
  async send(kind, id, json, blobs) {
    await null; // A call begins inside Python's, which should return first.
    return /** @type {any} */ (listener(kind, id, json, blobs));
  },
};

/** These outlive a load, and as its closures they would keep its files' bytes. */
const FROM_PYTHON = {
  dataOption: (/** @type {string} */ location) => `external_data={'${location}': ...}`,
  connect: async () => python,
  isRunning: () => true,
};

/** Methods that answer at once. @type {Record<string, (message: any) => any>} */
const queries = {
  ...generationQueries,
  describeDevice({ device }) {
    const { limits, features, info } = deviceById(device);
    return { limits, features, info };
  },
  deviceState({ device }) {
    const { counters, bytes, peakBytes, pool, loss } = deviceById(device);
    const tables = {
      devices: devices.size,
      sessions: models.size,
      tensors: marshal.kept.size,
      calls: running.size,
    };
    return {
      counters: { ...counters, ...tables },
      bytes,
      peakBytes,
      idleBytes: pool.idleBytes,
      lost: Boolean(loss),
    };
  },
  destroyDevice: ({ device }) => deviceById(device).destroy(),
  releaseDevice({ device }) {
    devices.get(device)?.abandon();
    devices.delete(device);
  },
  createSession({ device }) {
    models.set(nextId, new Model(deviceById(device)));
    return nextId++;
  },
  deviceOf: ({ session }) => idOf(modelById(session).session.device),
  compilationOf: ({ session }) => modelById(session).compilation.id,
  placement: ({ session }) => modelById(session).placement(),
  shaders: ({ session, node }) => modelById(session).shaders(node),
  visits: ({ session }) => modelById(session).visits.all(),
  closeSession({ session }) {
    models.get(session)?.close();
    models.delete(session);
  },
  releaseTensors: ({ handles }) => marshal.releaseKept(handles),
  providePictureShaders,
};

/** @type {Record<string, (message: any, blobs: any[], call: Call) => Promise<Reply | void>>} */
export const methods = {
  ...generationMethods((handle) => modelById(handle).session),
  ...pageMethods,
  requestDevice: async (options) => ({ reply: idOf(await requestDevice(options)) }),
  defaultDevice: async () => ({ reply: idOf(await defaultDevice()) }),
  async load(message, objects, { id, session, signal }) {
    const { session: handle, model, data, options, build, cache, headers, progress } = message;
    const loaded = modelById(handle);
    const source = (/** @type {any} */ file) => pythonSource(python, handle, file, objects);
    session.workspace.poison = message.poison;
    /** @type {import("./open.js").Loading} */
    const loading = {
      ...{ options, build, cache, headers, signal },
      model: source(model),
      data: new Map(data.map((/** @type {any} */ [name, file]) => [name, source(file)])),
      expected: message.expected,
      ...FROM_PYTHON,
      onProgress: progress
        ? async (...event) => unpack(await python.send("event", id, JSON.stringify(event), []))
        : undefined,
    };
    await loaded.load(loading, message.recoverable);
    return { reply: loaded.summary };
  },
  wakeCompiler: ({ session }) => modelById(session).compilation.wake(),
  async readWeight({ session, id }) {
    const { holder, bytes } = await modelById(session).readWeight(id);
    return { reply: holder, blobs: [bytes] };
  },
  async run({ feeds, released, ...options }, blobs, { id, session, signal, respond }) {
    marshal.releaseKept(released);
    /** @type {Map<string, Value>} */
    const values = new Map(
      feeds.map((/** @type {[string, any]} */ [name, feed]) => [name, marshal.revive(feed, blobs)]),
    );
    const execute = options.profile
      ? executeProfiled.bind(null, session)
      : session.execute.bind(session);
    await withSnapshot(session.device, values, (snapshot) =>
      execute(snapshot, { ...options, signal }, (names, results) => {
        const repeatable = session.routines.has(options.form);
        const fill = options.profile ? null : reserve?.(id, names, results, repeatable);
        return (fetched, timings) => {
          if (fill) {
            running.delete(id);
            fill(fetched);
          } else {
            const reply = { names, values: marshal.describeResults(results), timings };
            respond({ reply, blobs: fetched });
          }
        };
      }),
    );
  },
  async readTensor({ handle }) {
    return { blobs: [(await readTensor(marshal.keptTensor(handle))).bytes] };
  },
};

/** @param {Listener} python @param {Reserve} [reserveResults] */
export function connect(python, reserveResults) {
  [listener, reserve] = [python, reserveResults];
}

/** @param {string} method @param {string} json */
export function ask(method, json) {
  try {
    return JSON.stringify({ reply: queries[method](JSON.parse(json)) });
  } catch (error) {
    return failure(error);
  }
}

/**
 * Begin a call. The listener gets exactly one `reply` for it, unless it is a run whose results
 * were reserved.
 * @param {number} id @param {string} method @param {string} json
 * @param {unknown[]} blobs A run's are only lent, until this returns.
 */
export function start(id, method, json, blobs) {
  const controller = method === "run" ? new Cancellation() : new AbortController();
  running.set(id, controller);
  /** @param {string} text @param {any[]} sent */
  const finish = (text, sent) => void (running.delete(id) && listener("reply", id, text, sent));
  /** @param {Reply | void} outcome */
  const respond = (outcome) =>
    finish(outcome ? JSON.stringify({ reply: outcome.reply }) : "", outcome?.blobs ?? []);
  (async () => {
    const message = JSON.parse(json);
    const session = /** @type {Session} */ (message.session && modelById(message.session).session);
    return methods[method](message, blobs, { id, signal: controller.signal, session, respond });
  })().then(respond, (error) => finish(failure(error), []));
}

/** @param {number} id */
export function abort(id) {
  running.get(id)?.abort();
}
