// Profiles under a coarse clock.
//
// A stock browser rounds timestamps to 65 microseconds or more, so most dispatches show nothing and
// a few a whole tick. A dispatch meets a tick in proportion to its length: the mean of runs is right.

import { release, retain } from "../../common/values.js";

/** @import { Timing } from "../gpu/profiler.js" */
/** @import { Expect, Session } from "./session.js" */

const [MOST_RUNS, MOST_MILLISECONDS] = [100, 500];

/**
 * `session.execute`, after earlier runs if it is to give a profile.
 * @template T
 * @param {Session} session @param {Parameters<Session["execute"]>[0]} feeds
 * @param {Parameters<Session["execute"]>[1]} options @param {Expect<T>} expect
 */
export function execute(session, feeds, options, expect) {
  if (!options.profile) return session.execute(feeds, options, expect);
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
