// onnxide's routes: the Python API, the JavaScript API and a saved plan.

import { dispatchCount, idle } from "./meter.js";
import { Workload, readFeeds } from "./workload.js";

/** @typedef {import("./commands.js").Host} Host */

/** @type {any} */
let onnxide;
/** @type {any} The globals of workload.py. */
let scope;

/**
 * Starts Python and imports onnxide. Gives the time of the first step alone.
 * @param {Host} host
 */
export async function boot(host) {
  if (scope) return {};
  const start = performance.now();
  onnxide = await import(`${host.product}onnxide.mjs`);
  const pyodide = await onnxide.python();
  const booted = performance.now();
  scope = pyodide.toPy({});
  await pyodide.runPythonAsync(host.workloadSource, {
    globals: scope,
    filename: "workload.py",
  });
  return { pyodide_ms: booted - start };
}

/**
 * The clock runs inside Python, so that the time is what a Python caller sees.
 * @param {Host} host
 * @param {any} job
 * @param {ArrayBuffer} feedBytes
 */
export async function openPython(host, job, feedBytes) {
  const workload = scope.get("Workload")(JSON.stringify(job), feedBytes, idle, dispatchCount);
  await workload.load(host.server + job.model);
  return {
    first: async () => JSON.parse(await workload.first()),
    sample: async () => JSON.parse(await workload.sample()),
    /** @param {number} milliseconds */
    samples: async (milliseconds) => JSON.parse(await workload.samples(milliseconds)),
    profile: async () => JSON.parse(await workload.profile()),
    /** @param {number[]} indices */
    result: async (indices) => JSON.parse(await workload.result(JSON.stringify(indices))),
  };
}

/**
 * @param {Host} host
 * @param {any} job
 * @param {ArrayBuffer} feedBytes
 */
export async function openJavaScript(host, job, feedBytes) {
  const splitK = job.options.split_k;
  const options = { cpuFallback: false, ...(splitK && { splitK }) };
  const session = await onnxide.load(host.server + job.model, options);
  return new Workload(job, readFeeds(job, feedBytes), runner(session, job));
}

/**
 * As an app does: with no Python of the page's own, so with the worker and the plan cache.
 * @param {Host} host
 * @param {any} job
 * @param {ArrayBuffer} feedBytes
 */
export async function openPage(host, job, feedBytes) {
  onnxide = await import(`${host.product}onnxide.mjs`);
  return openJavaScript(host, job, feedBytes);
}

/**
 * @param {Host} host
 * @param {any} job
 * @param {ArrayBuffer} feedBytes
 */
export async function openPlan(host, job, feedBytes) {
  const { loadPlan } = await import(`${host.product}plan.mjs`);
  const session = await loadPlan(host.server + job.plan);
  return new Workload(job, readFeeds(job, feedBytes), runner(session, job));
}

/**
 * @param {any} session
 * @param {any} job
 * @returns {import("./workload.js").Runner}
 */
function runner(session, { keep }) {
  return {
    queues: true,
    run: (feeds) => session.run(feeds, { keep }),
    async upload(tensor) {
      const model = scope.get("identity")(tensor.type, JSON.stringify(tensor.dims));
      const identity = await onnxide.load(model.toJs());
      const { y } = await identity.run({ x: tensor }, { keep: ["y"] });
      await identity.close();
      return y;
    },
    download: async (tensor) => ({
      type: tensor.type,
      dims: tensor.dims,
      data: await tensor.getData(),
    }),
    release: (tensor) => tensor.close(),
  };
}
