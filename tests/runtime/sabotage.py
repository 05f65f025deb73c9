"""Makes a real device fail, by wrapping its methods. These functions run under Pyodide."""

import onnxide


def javascript(source):
    from pyodide.code import run_js

    return run_js(source)


async def watched_device():
    """A new device, and the GPUDevice behind it."""
    finish = catch_devices()
    try:
        device = await onnxide.request_device()
    finally:
        (raw,) = finish()
    return device, raw


async def watched_default_device(model):
    """Replace the default device, and give the new one's GPUDevice."""
    async with await onnxide.load(model) as session:
        session.device.destroy()
    finish = catch_devices()
    try:
        (await onnxide.load(model)).close()
    finally:
        (raw,) = finish()
    return raw


def catch_devices():
    return javascript("""(() => {
      const { requestDevice } = GPUAdapter.prototype;
      const devices = [];
      GPUAdapter.prototype.requestDevice = async function (...args) {
        devices.push(await requestDevice.apply(this, args));
        return devices.at(-1);
      };
      return () => ((GPUAdapter.prototype.requestDevice = requestDevice), devices);
    })()""")


def fail_once(raw, kind, skip=0):
    """Spoil one call after `skip` good ones. The function that it gives ends that, and says
    whether the call came.

    An allocation that fails gives an invalid buffer and an out-of-memory error, as WebGPU's do.
    """
    return javascript("""(gpu, kind, skip) => {
      const spoilers = {
        allocation: [gpu, "createBuffer", (real, descriptor) => {
          gpu.pushErrorScope("validation");
          const invalid = real({ ...descriptor, usage: 0 });
          gpu.popErrorScope();
          gpu.popErrorScope = () => {
            delete gpu.popErrorScope;
            return gpu.popErrorScope().then(() => ({ message: "injected" }));
          };
          return invalid;
        }],
        binding: [gpu, "createBindGroup", (real, { layout }) => real({ layout, entries: [] })],
        submit: [gpu, "createCommandEncoder", (real) => {
          const encoder = real();
          encoder.popDebugGroup();
          return encoder;
        }],
        shader: [gpu, "createShaderModule", (real, { code }) => real({ code: `${code} injected` })],
      };
      const [target, method, spoil] = spoilers[kind];
      const real = target[method].bind(target);
      let badCode = null; // A shader that failed ahead of its run is tried again by that run.
      target[method] = (...args) => {
        if (skip-- !== 0 && args[0]?.code !== badCode) return real(...args);
        badCode = args[0]?.code ?? null;
        return spoil(real, ...args);
      };
      return () => (delete target[method], skip < 0);
    }""")(raw, kind, skip)
