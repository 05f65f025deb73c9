// The device as JavaScript sees it. None of this needs Python.

import { adoptDevice, deviceById, methods } from "../bridge/bridge.js";
import { OnnxideError } from "../common/errors.js";
import { PublicDevice, publicDevice } from "../executor/run/public_device.js";

/** @import * as api from "../npm/onnxide.js" */

/** @param {GPUDevice} gpu */
export const wrapDevice = (gpu) => publicDevice(deviceById(adoptDevice(gpu)));

/**
 * The executor's id for what a user gave as `device`.
 * @param {api.Device | GPUDevice} device
 */
export function deviceId(device) {
  const gpu = /** @type {GPUDevice} */ (device instanceof PublicDevice ? device.gpuDevice : device);
  if (typeof gpu.createBuffer !== "function") {
    throw new OnnxideError("input", "device must be a GPUDevice, or come from requestDevice()");
  }
  return adoptDevice(gpu);
}

/** @type {typeof api.requestDevice} */
export async function requestDevice({ limits, features } = {}) {
  if (typeof features === "string") {
    throw new OnnxideError("input", "features must be a list of names, not one string");
  }
  const request = /** @type {(options: object) => Promise<any>} */ (methods.requestDevice);
  const { reply: id } = await request({ limits, features: features && [...features] });
  return wrapDevice(deviceById(id).gpu);
}
