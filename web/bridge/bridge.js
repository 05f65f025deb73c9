// The one module that Python talks to. A message is JSON, with bytes beside it as "blobs".

import { methods as loaderMethods } from "../loader/methods.js";
import { Cancellation } from "../executor/run/cancellation.js";
import { announce, announceTo } from "./completions.js";
import * as crossing from "./marshal.js";
import { Device, requestDevice } from "../executor/gpu/device.js";
import { OnnxideError } from "../common/errors.js";
import { readTensor } from "../executor/run/feeds.js";
import { Session } from "../executor/run/session.js";
import { withSnapshot } from "../executor/run/snapshot.js";

/** @typedef {import("../common/values.js").Value} Value */
/** @typedef {{reply?: any, blobs?: any[]}} Reply */

/**
 * Python's end. It gets the `reply` to a call, an `event` of one, a request to `reserve` memory
 * for a run's results, or a request for a `session`.
 * Blobs may be views of mapped memory, so it copies them before it returns.
 * @typedef {(kind: string, id: number, json: string, ...blobs: any[]) => [string, any[]] | undefined | Promise<[string, any[]] | undefined>} Listener
 */

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {AbortSignal} signal
 * @property {(message: any, blobs?: any[]) => any} emit
 * @property {Session} session
 * @property {(reply: Reply | void) => void} respond Replies at once, before the method returns.
 */

/** @type {Listener} */
let listener = () => undefined;
/** @type {Map<number, Device>} */
const devices = new Map();
/** @type {Map<number, Session>} */
const sessions = new Map();
/** @type {Map<number, AbortController | Cancellation>} */
const running = new Map();
/** @type {Map<number, (error: any) => void>} */
const recovering = new Map();
let nextId = 1;

/** @template T @param {Map<number, T>} table @param {number} id @param {string} what */
function lookUp(table, id, what) {
  const found = table.get(id);
  if (!found) throw new OnnxideError("closed", `the ${what} was closed`);
  return found;
}

/** @template T @param {Map<number, T>} table @param {T} item */
function register(table, item) {
  table.set(nextId, item);
  return nextId++;
}

/** @param {number} id */
export const sessionById = (id) => lookUp(sessions, id, "session");

/** @param {number} id */
export const deviceById = (id) => lookUp(devices, id, "device");

/** Use a device that the page made. @param {GPUDevice} gpu */
export function adoptDevice(gpu) {
  for (const [id, device] of devices) if (device.gpu === gpu) return id;
  return register(devices, new Device(gpu));
}

/** @param {[string, any[]] | undefined} answer */
function unpack(answer) {
  const reply = answer ? JSON.parse(answer[0]) : null;
  if (reply?.error) throw new OnnxideError(reply.error.code, reply.error.message);
  return { reply, blobs: answer?.[1] ?? [] };
}

/** @param {number} id @returns {import("../executor/run/run.js").Compiler & {recover(): Promise<void>}} */
function pythonSide(id) {
  /** @param {object} message @param {Uint8Array[]} [blobs] */
  const ask = async (message, blobs = []) => {
    await null; // A run begins inside Python's call, which should return first.
    return unpack(await listener("session", id, JSON.stringify(message), ...blobs));
  };
  return {
    async trace(request, values) {
      /** @type {Uint8Array[]} */
      const sent = [];
      // The compiler never sees the contents of feeds, only of what it asked to read.
      const arrivals = crossing.describe(values, "parent" in request ? sent : null);
      const { reply, blobs } = await ask({ trace: { ...request, arrivals } }, sent);
      return { segment: reply, blobs };
    },
    async fallback(parent, index, values) {
      /** @type {Uint8Array[]} */
      const sent = [];
      const { reply, blobs } = await ask(
        { fallback: { parent, index, values: crossing.describe(values, sent) } },
        sent,
      );
      return crossing.revive(reply, blobs);
    },
    variants: async (segment, positions) => (await ask({ variants: { segment, positions } })).reply,
    forget: (freed) => ask({ forget: freed }),
    recover: () =>
      new Promise((resolve, reject) => {
        recovering.set(id, (error) =>
          error ? reject(new OnnxideError(error.code, error.message)) : resolve(),
        );
        ask({ recover: {} }).catch(reject);
      }),
  };
}

/** Methods that answer at once. @type {Record<string, (message: any) => any>} */
const queries = {
  describeDevice({ device }) {
    const { limits, features, info } = deviceById(device);
    return { limits, features, info };
  },
  deviceState({ device }) {
    const { counters, bytes, peakBytes, pool, loss } = deviceById(device);
    const tables = {
      devices: devices.size,
      sessions: sessions.size,
      tensors: crossing.kept.size,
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
  createSession: ({ device }) =>
    register(sessions, new Session(deviceById(device), pythonSide(nextId))),
  moveSession: ({ session, device }) => sessionById(session).moveTo(deviceById(device)),
  recovered({ session, error }) {
    recovering.get(session)?.(error);
    recovering.delete(session);
  },
  path: ({ session }) => sessionById(session).path.map(({ id }) => id),
  shaders({ session, node }) {
    const { path, workspace } = sessionById(session);
    const steps = path.flatMap((segment) => {
      const sizes = workspace.installed.get(segment)?.sizes;
      return [...segment.setup.steps, ...segment.main.steps].filter(
        (step) => "shader" in step && sizes?.[step.groups],
      );
    });
    const mine = /** @type {import("../executor/plan/format.js").Dispatch[]} */ (steps).filter(
      ({ nodes }) =>
        nodes.some((name) => node === null || name === node || name.startsWith(`${node}/`)),
    );
    return [...new Set(mine.map(({ shader }) => workspace.shaders.get(shader)?.code))];
  },
  closeSession({ session }) {
    sessions.get(session)?.close();
    sessions.delete(session);
  },
  releaseTensors: ({ handles }) => crossing.releaseKept(handles),
};

/** @type {Record<string, (message: any, blobs: any[], call: Call) => Promise<Reply | void>>} */
export const methods = {
  .../** @type {any} */ (loaderMethods),
  async requestDevice(options) {
    return { reply: register(devices, await requestDevice(options)) };
  },
  async openSession({ session: id, inputs, outputs, recoverable, poison }, _blobs, { session }) {
    await session.constants.confirm();
    Object.assign(session, {
      inputs,
      outputs,
      poison,
      recover: recoverable ? pythonSide(id).recover : null,
    });
  },
  async run({ feeds, released, ...options }, blobs, { id, session, signal, respond }) {
    crossing.releaseKept(released);
    /** @type {Map<string, Value>} */
    const values = new Map(
      feeds.map((/** @type {[string, any]} */ [name, feed]) => [
        name,
        crossing.revive(feed, blobs),
      ]),
    );
    await withSnapshot(session.device, values, (snapshot) =>
      session.execute(snapshot, { ...options, signal }, (names, results) => {
        /** @param {unknown[]} values @param {number[]} sizes */
        const allocate = (values, sizes) => {
          const repeatable = session.routines.has(options.form);
          const message = JSON.stringify({ names, values, sizes, repeatable });
          return JSON.parse(String(listener("reserve", id, message)));
        };
        const fill = options.profile ? null : crossing.reserve(results, allocate);
        return (fetched, timings) => {
          if (fill) {
            fill(fetched);
            if (running.delete(id)) announce(id);
          } else {
            const reply = { names, values: crossing.describeResults(results), timings };
            respond({ reply, blobs: fetched });
          }
        };
      }),
    );
  },
  async readTensor({ handle }) {
    return { blobs: [(await readTensor(crossing.keptTensor(handle))).bytes] };
  },
};

/** @param {any} error */
function failure(error) {
  const known = error instanceof OnnxideError;
  const code = known ? error.code : error instanceof RangeError ? "limit" : "error";
  return JSON.stringify({
    error: { code, message: known ? error.message : String(error?.stack ?? error) },
  });
}

/** @param {Listener} python */
export function connect(python) {
  listener = python;
}

/**
 * For a Python in this thread: runs then read and fill its arrays in place.
 * @param {crossing.PythonBuffer} array @param {number} identity As `crossing.anchorHeap` takes them.
 * @param {import("./completions.js").Finish} finish
 */
export function shareMemory(array, identity, finish) {
  crossing.anchorHeap(array, identity);
  announceTo(finish);
}

/** @param {string} method @param {string} json */
export function ask(method, json) {
  try {
    return JSON.stringify({ reply: queries[method](JSON.parse(json)) });
  } catch (error) {
    return failure(error);
  }
}

/** Begin a call. The listener gets exactly one `reply` for it, unless it is a run whose reserved results are announced. @param {number} id @param {string} method @param {string} json @param {...any} given Blobs, or Python's buffers. */
export function start(id, method, json, ...given) {
  const controller = method === "run" ? new Cancellation() : new AbortController();
  running.set(id, controller);
  /** @param {string} text @param {any[]} sent */
  const finish = (text, sent) => void (running.delete(id) && listener("reply", id, text, ...sent));
  /** @param {Reply | void} outcome */
  const respond = (outcome) =>
    finish(outcome ? JSON.stringify({ reply: outcome.reply }) : "", outcome?.blobs ?? []);
  /** @param {any} event @param {any[]} [sent] */
  const emit = (event, sent = []) => {
    const answer = listener("event", id, JSON.stringify(event), ...sent);
    return answer instanceof Promise
      ? answer.then((late) => unpack(late).reply)
      : unpack(answer).reply;
  };
  (async () => {
    const message = JSON.parse(json);
    const session = /** @type {Session} */ (message.session ? sessionById(message.session) : null);
    const borrowed = given.map((blob) => blob?.getBuffer?.("u8"));
    try {
      const blobs = borrowed.map((held, i) => (held ? held.data.slice() : given[i]));
      return methods[method](message, blobs, {
        id,
        signal: controller.signal,
        emit,
        session,
        respond,
      });
    } finally {
      for (const held of borrowed) held?.release();
    }
  })().then(respond, (error) => finish(failure(error), []));
}

/**
 * Begin a run on arrays in Python's memory, of which it takes its own snapshot at once.
 * @param {number} id @param {string} json @param {...number} spans The `id` and length of each.
 */
export function startRun(id, json, ...spans) {
  const blobs = [];
  for (let i = 0; i < spans.length; i += 2) blobs.push(crossing.inHeap(spans[i], spans[i + 1]));
  start(id, "run", json, ...blobs);
}

/**
 * Begin a run like the one that had this `form`. Gives the handle of its first kept result, 0 if
 * it has none, or -1 if Python has to use `startRun`. Its success is announced.
 * @param {number} id @param {number} sessionId @param {number} form
 * @param {...number} items For each feed an array's `id` or minus a handle; for each result that
 *   comes to the host an array's `id`; then handles to release.
 */
export function repeatRun(id, sessionId, form, ...items) {
  const session = sessions.get(sessionId);
  const routine = session?.routines.get(form);
  if (!session || !routine) return -1;
  const { feeds, fetched } = routine;
  const used = feeds.length + fetched.length;
  if (items.length > used) crossing.releaseKept(items.slice(used));
  const inputs = [];
  for (let i = 0; i < feeds.length; i++) {
    const input =
      items[i] > 0 ? crossing.inHeap(items[i], feeds[i].length) : crossing.kept.get(-items[i]);
    if (!input) return -1;
    inputs.push(input);
  }
  let first = 0;
  const repeated = session.repeat(routine, inputs, (_, results) => {
    for (const result of /** @type {import("../common/values.js").Tensor[]} */ (results)) {
      const handle = result.store ? crossing.keep(result) : 0;
      first ||= handle;
    }
    return (views) => {
      for (let i = 0; i < views.length; i++)
        crossing.inHeap(items[feeds.length + i], views[i].length).set(views[i]);
      announce(id);
    };
  });
  repeated?.catch((error) => listener("reply", id, failure(error)));
  return repeated ? first : -1;
}

/** @param {number} id */
export function abort(id) {
  running.get(id)?.abort();
}
