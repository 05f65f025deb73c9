// The devices in use, by the numbers that Python knows them by.

import { OnnxideError } from "../common/errors.js";
import { Device, requestDevice } from "../executor/gpu/device.js";

/** @type {Map<number, Device>} */
export const devices = new Map();
let nextId = 1;

/** @param {number} id */
export function deviceById(id) {
  const device = devices.get(id);
  if (!device) throw new OnnxideError("closed", "the device was closed");
  return device;
}

/** @param {Device} device */
export function idOf(device) {
  for (const [id, known] of devices) if (known === device) return id;
  devices.set(nextId, device);
  return nextId++;
}

/** Use a device that the page made. @param {GPUDevice} gpu */
export function adoptDevice(gpu) {
  return idOf([...devices.values()].find((device) => device.gpu === gpu) ?? new Device(gpu));
}

/** @type {Device | undefined} */
let shared;
/** @type {Promise<Device> | null} */
let requested = null;

/** The device that sessions share unless given one. A lost one is replaced. */
export async function defaultDevice() {
  if (shared && !shared.loss) return shared;
  requested ??= requestDevice()
    .then((device) => (shared = deviceById(idOf(device))))
    .finally(() => (requested = null));
  return requested;
}
