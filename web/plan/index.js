// The entry point of `onnxide/plan`: the executor alone. npm/plan.d.ts describes it.

import { OnnxideError, throwIfCancelled } from "../common/errors.js";
import "../executor/gpu/pictures/bundled.js";
import { programKey } from "../executor/plan/format.js";
import { PublicDevice, publicDevice } from "../executor/run/public_device.js";
import { Session } from "../executor/run/session.js";
import { EXECUTOR } from "../generate/names.js";
import { watch } from "../loader/files.js";
import { gpuSink, readRanges } from "../loader/ranges.js";
import { canReread, sourceOf } from "../loader/sources.js";
import { deviceFor, sharedDevice } from "./device.js";
import { allSegments, checkedBlocks, readDescription } from "./file.js";

export { OnnxideError };
export { GenerationState, generate } from "../generate/index.js";
export { support } from "../executor/gpu/adapter.js";
export { cachedFiles, clearCache } from "../loader/store.js";

/** @import { Declared } from "../executor/plan/format.js" */
/** @import { Device } from "../executor/gpu/device.js" */
/** @import { PlanOptions, PlanSession, Source } from "../npm/plan.js" */

const PROGRESS_INTERVAL_MS = 50;
const CORE_THREADS = 256;

/**
 * @param {Source} source
 * @param {PlanOptions} [options]
 * @returns {Promise<PlanSession>}
 */
export async function loadPlan(source, options = {}) {
  /** @type {Session | undefined} */
  let opened;
  let description;
  try {
    description = await fill(source, options, (device) => (opened = new Session(device)));
  } catch (error) {
    opened?.close();
    throwIfCancelled(options.signal);
    throw error;
  }
  const session = /** @type {Session} */ (opened);
  if (!options.device && canReread(source)) {
    session.recover = reloader(session, source, options);
  }
  const camelCase = (/** @type {string} */ name) =>
    name.replace(/_(.)/g, (_, c) => c.toUpperCase());
  const metadata = Object.entries(description.metadata).map(([k, v]) => [camelCase(k), v]);
  return {
    inputs: description.inputs.filter(({ hasDefault }) => !hasDefault).map(toPublic),
    outputs: description.outputs.map(toPublic),
    metadata: Object.fromEntries(metadata),
    get device() {
      return publicDevice(session.device);
    },
    run: (feeds, runOptions) => /** @type {any} */ (session.run(feeds, runOptions)),
    close: () => session.close(),
    ...{ [EXECUTOR]: () => session },
  };
}

/** @param {Session} session @param {Source} source @param {PlanOptions} options */
function reloader(session, source, { cache, headers }) {
  return async () => {
    try {
      await fill(source, { cache, headers }, (device) => (session.moveTo(device), session));
    } catch (error) {
      const cause = /** @type {Error} */ (error).message;
      const message = `the GPU device was lost, and reloading the plan failed: ${cause}`;
      throw new OnnxideError("device-lost", message);
    }
  };
}

/**
 * Read a plan into a session. Its pipelines compile while its weights arrive.
 * @param {Source} source
 * @param {PlanOptions} options
 * @param {(device: Device) => Session} sessionOn
 */
async function fill(source, { device, cache, headers, signal, onProgress }, sessionOn) {
  const given = /** @type {GPUDevice} */ (
    device instanceof PublicDevice ? device.gpuDevice : device
  );
  throwIfCancelled(signal);
  if (given && typeof given.createBuffer !== "function") {
    throw new OnnxideError("input", "device must be a GPUDevice");
  }
  const gpu = given ?? (await sharedDevice()); // Without one, nothing is worth downloading.
  const opened = await sourceOf(source, "", "the plan").open({ cache, headers, signal });
  let complete = false;
  try {
    const { description, dataStart, file } = await readDescription(opened);
    const { software, device: needs } = description;
    const isLesser = gpu.limits.maxComputeInvocationsPerWorkgroup < CORE_THREADS;
    const limits = (isLesser && software?.limits) || needs.limits;
    const session = sessionOn(deviceFor(gpu, { ...needs, limits }));
    const { workspace, constants } = session;
    const { inputs, outputs, decoder = null } = /** @type {any} */ (description);
    Object.assign(session, { inputs, outputs, decoder });
    const isPlain = isLesser || Boolean(session.device.info.isFallbackAdapter);
    const { programs, data } = (isPlain && software) || description;
    for (const { feeds, outputs, keep, segments } of programs) {
      workspace.programs.set(programKey(feeds, outputs, keep), segments);
    }
    // A segment uses the shaders and constants of those that were traced before it.
    const segments = allSegments(programs.flatMap((program) => program.segments));
    for (const segment of segments.sort((a, b) => a.id - b.id)) await workspace.install(segment);

    let total = dataStart;
    const ranges = data.map(([id, length, offset = total - dataStart]) => {
      if (!length) constants.create(id, 0);
      total = Math.max(total, dataStart + offset + length);
      return { offset: dataStart + offset, length, open: () => gpuSink(constants, id, length) };
    });
    const { digests } = description;
    const blocks = digests && checkedBlocks(file.name, digests, dataStart, total);
    let reported = -Infinity;
    const watched = watch(file, (loaded) => {
      if (loaded >= total || performance.now() - reported < PROGRESS_INTERVAL_MS) return;
      reported = performance.now();
      onProgress?.(loaded, total);
    });
    await readRanges(
      watched,
      [...ranges.filter(({ length }) => length), ...(blocks?.ranges ?? [])],
      signal,
    );
    await blocks?.verdict();
    await constants.confirm();
    throwIfCancelled(signal);
    onProgress?.(total, total);
    complete = true;
    return description;
  } finally {
    await opened.close(complete);
  }
}

/** @param {Declared} declared @returns {any} */
function toPublic({ name, type, dims, sequence = false, optional = false }) {
  return { name, type, dims, sequence, optional };
}
