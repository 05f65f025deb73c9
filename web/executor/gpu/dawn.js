// Node has no WebGPU of its own. npm's `webgpu` package, which is Dawn, gives it one.

import { OnnxideError } from "../../common/errors.js";

/** Under Node, define `navigator.gpu` and WebGPU's classes. Elsewhere this gives nothing. */
export function installDawn() {
  const modules = globalThis.process?.getBuiltinModule?.("node:module");
  if (!modules) return undefined;
  const { create, globals } = requireDawn(modules.createRequire(`${process.cwd()}/`));
  Object.assign(globalThis, globals);
  // Dawn hides `shader-f16` there, though the driver has it.
  const gpu = create(["enable-dawn-features=vulkan_enable_f16_on_nvidia"]);
  // Node 20 has no `navigator`, and Pyodide does not start beside one that lacks this name.
  globalThis.navigator ??= /** @type {any} */ ({ userAgent: `Node.js/${process.versions.node}` });
  // Dawn crashes if this object is collected, so it has to stay reachable from a global.
  return Object.assign(navigator, { gpu }).gpu;
}

/** An `import` would have every bundler look for the package. @param {NodeJS.Require} load */
function requireDawn(load) {
  const { dirname } = process.getBuiltinModule("node:path");
  const program = process.argv[1] && dirname(process.argv[1]);
  const paths = [import.meta.dirname, program, process.cwd()].filter(Boolean);
  try {
    return load(load.resolve("webgpu", { paths }));
  } catch (/** @type {any} */ error) {
    const problem =
      error.code === "MODULE_NOT_FOUND"
        ? "Node has no WebGPU of its own: run `npm install webgpu`"
        : `the webgpu package did not load: ${error.message}`;
    throw new OnnxideError("device", problem);
  }
}
