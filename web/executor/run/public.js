// A run as JavaScript callers ask for it: typed arrays in and out.

import { OnnxideError } from "../../common/errors.js";
import { checkNames, expectPublic, fromPublic } from "./feeds.js";
import { formOf } from "./captured_run.js";
import { withSnapshot } from "./snapshot.js";
import { tensorsIn } from "../../common/values.js";

const RUN_OPTIONS = ["outputs", "keep", "seed", "signal"];

/**
 * @param {import("./session.js").Session} session @param {Record<string, any>} feeds
 * @param {import("./session.js").RunOptions} options
 * @param {typeof import("./averaging.js").executeProfiled} [profile] Takes the place of `execute`.
 */
export async function runPublic(session, feeds, options, profile) {
  if (!feeds || typeof feeds !== "object")
    throw new OnnxideError("input", "feeds must be an object of tensors by name");
  const unknown = Object.keys(options ?? {}).find((name) => !RUN_OPTIONS.includes(name));
  if (unknown)
    throw new OnnxideError(
      "input",
      `a run has no option ${unknown}; there are ${RUN_OPTIONS.join(", ")}`,
    );
  const values = new Map(
    (feeds instanceof Map ? [...feeds] : Object.entries(feeds)).map(([name, feed]) => [
      name,
      fromPublic(name, feed),
    ]),
  );
  /** @type {import("./session.js").Expect<{outputs: Record<string, any>, timings: import("../gpu/profiler.js").Timing[]}>} */
  const expect = (names, expected) => {
    const complete = expectPublic(expected);
    return (fetched, timings = []) => {
      const results = complete(fetched);
      return { outputs: Object.fromEntries(names.map((name, i) => [name, results[i]])), timings };
    };
  };
  const { outputs, keep, seed, signal } = options ?? {};
  const isLive = !signal || (signal instanceof AbortSignal && !signal.aborted);
  const usual = isLive && !profile && seed == null;
  const form = usual
    ? formOf(values, checkNames("outputs", outputs), checkNames("keep", keep))
    : "";
  const routine = session.routines.get(form);
  if (routine) {
    const inputs = tensorsIn([...values.values()]).map((tensor) => tensor.bytes ?? tensor);
    const repeated = session.repeat(routine, inputs, expect, signal);
    if (repeated) return repeated;
  }
  return withSnapshot(session.device, values, (snapshot) =>
    profile
      ? profile(session, snapshot, { ...options }, expect)
      : session.execute(snapshot, { ...options, form }, expect),
  );
}
