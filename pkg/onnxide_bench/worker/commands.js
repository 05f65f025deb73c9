// What the runner can ask of a worker. A worker holds one job and an engine of each kind.

import * as apps from "./apps.js";
import * as meter from "./meter.js";
import * as peer from "./peer.js";
import * as product from "./product.js";

/**
 * @typedef {object} Host
 * @property {string} server The URL of the jobs and models, with a final slash.
 * @property {string} product Where the bundle's modules are imported from, likewise.
 * @property {string} peer The same for onnxruntime-web.
 * @property {string} workloadSource The text of workload.py.
 * @property {(path: string) => Promise<ArrayBuffer>} bytes
 */

const OPENERS = {
  python: product.openPython,
  javascript: product.openJavaScript,
  page: product.openPage,
  plan: product.openPlan,
  peer: peer.open,
};

/** Gives a function for the longest task of this thread since now, or 0 if all were under 50 ms. */
function watchTasks() {
  if (!PerformanceObserver.supportedEntryTypes.includes("longtask")) return async () => null;
  /** @type {PerformanceEntry[]} */
  const tasks = [];
  const observer = new PerformanceObserver((list) => tasks.push(...list.getEntries()));
  observer.observe({ type: "longtask" });
  return async () => {
    await new Promise((resolve) => setTimeout(resolve)); // The present task has to end first.
    tasks.push(...observer.takeRecords());
    observer.disconnect();
    return Math.max(0, ...tasks.map(({ duration }) => duration));
  };
}

/** @param {Omit<Host, "bytes">} places */
export function commands(places) {
  /** @type {Host} */
  const host = {
    ...places,
    async bytes(path) {
      const response = await fetch(places.server + path);
      if (!response.ok) throw new Error(`${path}: status ${response.status}`);
      return response.arrayBuffer();
    },
  };
  /** @type {Record<string, any>} */
  const engines = {};
  /** @param {string} name */
  const engine = (name) => {
    meter.charge(name);
    return engines[name];
  };
  meter.install();

  return {
    async adapter() {
      const adapter = await navigator.gpu.requestAdapter({
        powerPreference: "high-performance",
      });
      if (!adapter) throw new Error("WebGPU has no adapter");
      const { vendor, architecture, device, description } = adapter.info;
      const features = [...adapter.features].filter((name) => /f16|subgroup|timestamp/.test(name));
      return { vendor, architecture, device, description, features };
    },

    /**
     * Starts an engine, loads the model and runs it once.
     * @param {string} name One of `OPENERS`, then perhaps a colon and tuning entries.
     * @param {any} job
     * @param {string} mode
     */
    async open(name, job, mode) {
      // A session that failed stays open: the peer hangs on a load after its last one has closed.
      meter.charge(name);
      meter.reset();
      const [, kind, tuning] = name.match(/^(\w+):?(.*)$/s);
      const feedBytes = await host.bytes(job.feedFile);
      const longestTask = watchTasks();
      const start = performance.now();
      if (name === "peer") await peer.boot(host);
      const python =
        (kind === "python" || kind === "javascript") && !job.app ? await product.boot(host) : {};
      const booted = performance.now();
      const open = job.app ? apps.open.bind(null, kind) : OPENERS[kind];
      engines[name] = await open(host, { ...job, tuning }, feedBytes, mode);
      const loading = {
        boot_ms: booted - start,
        load_ms: performance.now() - booted,
      };
      const first = await engines[name].first();
      return { ...python, ...loading, ...first, longest_task_ms: await longestTask() };
    },

    /**
     * A warm pass that is not timed, with its result.
     * @param {string} name
     * @param {number[]} indices
     */
    async verify(name, indices) {
      const [, dispatches] = await meter.counting(() => engine(name).sample());
      const { peak } = meter.account(name);
      return {
        dispatches,
        peak_bytes: peak,
        ...(await engine(name).result(indices)),
      };
    },

    /**
     * @param {string} name
     * @param {number} milliseconds
     */
    time: (name, milliseconds) => engine(name).samples(milliseconds),

    /** @param {string} name */
    profile: (name) => engine(name).profile(),
  };
}
