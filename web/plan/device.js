// Finds a device for a saved plan, or says what this one lacks.

import { findAdapter } from "../executor/gpu/adapter.js";
import { Device, deviceOf } from "../executor/gpu/device.js";
import { OnnxideError } from "../common/errors.js";

/** @import { Needs } from "./file.js" */

/** @type {Promise<GPUDevice> | null} */
let shared = null;
/**
 * Plans with the same page size share one wrapper of a device, so that a tensor kept by one can be
 * fed to another.
 * @type {WeakMap<GPUDevice, Map<number, Device>>}
 */
const wrappers = new WeakMap();

/** The device of all plans that are given none. After a loss, it is a new one. */
export function sharedDevice() {
  if (shared) return shared;
  const requested = findAdapter().then(deviceOf);
  const forget = () => void (shared === requested && (shared = null));
  requested.then((gpu) => gpu.lost.then(forget), forget);
  return (shared = requested);
}

/** @param {GPUDevice} gpu @param {Needs} needs */
export function deviceFor(gpu, { limits, features, pageBytes, subgroupSizes }) {
  const byPage = wrappers.get(gpu) ?? new Map();
  wrappers.set(gpu, byPage);
  /** @type {Device} */
  const device =
    byPage.get(pageBytes) ??
    new Device(gpu, { limits: { maxStorageBufferBindingSize: pageBytes } });
  byPage.set(pageBytes, device);

  const granted = /** @type {Record<string, any>} */ (gpu.limits);
  const lacks = [
    ...features
      .filter((name) => !device.features.includes(name))
      .map((name) => `the feature ${name}`),
    ...Object.entries(limits)
      .filter(([name, needed]) => granted[name] < needed)
      .map(([name, needed]) => `a ${name} of ${needed} (it has ${granted[name]})`),
  ];
  const { subgroupMinSize, subgroupMaxSize } = device.info;
  if (
    subgroupSizes &&
    !(subgroupMinSize >= subgroupSizes[0] && subgroupMaxSize <= subgroupSizes[1])
  ) {
    lacks.push(`subgroups of ${subgroupSizes.join(" to ")} threads`);
  }
  if (!lacks.length) return device;
  throw new OnnxideError(
    "unsupported",
    `the saved plan does not cover this device, which lacks ${lacks.join(", ")}. ` +
      "A portable plan, which is the default, runs on every device",
  );
}
