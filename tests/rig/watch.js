// Makes every WebGPU validation error visible to the rig, whether or not onnxide catches it.

/** @param {(message: string) => void} report */
export function watchErrors(report) {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (...args) {
    const device = await requestDevice.apply(this, args);
    device.addEventListener("uncapturederror", (event) => report(event.error.message));
    return device;
  };

  const { popErrorScope } = GPUDevice.prototype;
  GPUDevice.prototype.popErrorScope = async function () {
    const error = await popErrorScope.call(this);
    if (error instanceof GPUValidationError) report(error.message);
    return error;
  };
}

/** Fail, not skip, on a machine with no WebGPU. */
export async function requireAdapter() {
  // A new Chromium may have none at the first asking.
  if (!((await navigator.gpu?.requestAdapter()) ?? (await navigator.gpu?.requestAdapter()))) {
    throw new Error("WebGPU gave no adapter; docs/development.md says what each runtime needs");
  }
}
