// Profiles under a coarse clock.
//
// A stock browser rounds timestamps to 65 microseconds or more, so most dispatches show nothing and
// a few a whole tick. A dispatch meets a tick in proportion to its length: the mean of runs is right.

import { release, retain } from "../../common/values.js";
import { Profiler } from "../gpu/profiler.js";
import { GpuTensor } from "./feeds.js";
import { runPublic } from "./public.js";

/** @import { Timing } from "../gpu/profiler.js" */
/** @import { Expect, RunOptions, Session } from "./session.js" */

const [MOST_RUNS, MOST_MILLISECONDS] = [100, 500];

/**
 * The GPU time of each dispatch of a run with JavaScript's tensors.
 * @param {Session} session @param {Record<string, any>} feeds @param {RunOptions} [options]
 */
export async function profilePublic(session, feeds, options = {}) {
  const { outputs, timings } = await runPublic(session, feeds, options, executeProfiled);
  for (const output of Object.values(outputs).flat())
    if (output instanceof GpuTensor) output.close();
  return timings;
}

/**
 * `session.execute` with timings, after as many earlier runs as those need.
 * @template T
 * @param {Session} session @param {Parameters<Session["execute"]>[0]} feeds
 * @param {Parameters<Session["execute"]>[1]} untimed @param {Expect<T>} expect
 */
export function executeProfiled(session, feeds, untimed, expect) {
  /** @type {typeof untimed} */
  const options = { ...untimed, timed: (device) => new Profiler(device) };
  const values = [...feeds.values()];
  /** @returns {Promise<Timing[]>} */
  const time = () => session.execute(feeds, options, () => (_, timings) => timings ?? []);
  const profile = async () => {
    const runs = [await time()];
    const isCoarse = runs[0].some(({ milliseconds }) => !milliseconds);
    const end = performance.now() + MOST_MILLISECONDS;
    while (isCoarse && runs.length < MOST_RUNS && performance.now() < end) runs.push(await time());
    return session.execute(feeds, options, (names, results) => {
      const deliver = expect(names, results);
      // The first run may have found the GPU cold.
      return (fetched, timings = []) => deliver(fetched, mean(timings, runs.slice(1)));
    });
  };
  retain(values);
  return profile().finally(() => release(values));
}

/** @param {Timing[]} last @param {Timing[][]} others A random model's may have taken other paths. */
function mean(last, others) {
  const alike = [last, ...others].filter(
    (run) => run.length === last.length && run.every(({ kernel }, i) => kernel === last[i].kernel),
  );
  return last.map((timing, i) => {
    /** @param {"start" | "milliseconds"} key */
    const of = (key) => alike.reduce((sum, run) => sum + run[i][key], 0) / alike.length;
    return { ...timing, start: of("start"), milliseconds: of("milliseconds") };
  });
}
