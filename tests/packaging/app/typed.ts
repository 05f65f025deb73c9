// Compiled against the installed package, never run.

import { OnnxideError, load, python, requestDevice, type GpuTensor } from "onnxide";
import { loadPlan } from "onnxide/plan";

const device = await requestDevice({ limits: { maxStorageBuffersPerShaderStage: 8 } });
const session = await load("model.onnx", { device, onProgress: (loaded) => loaded.toFixed() });
const x = { type: "float32", dims: [1, 3], data: new Float32Array(3) } as const;
const outputs = await session.run({ x }, { keep: ["cache"] });
const cache: GpuTensor = outputs.cache;
const length: number = outputs.y.data.length;
await (await loadPlan("model.plan")).run({ x, cache }, { seed: length });
await python();
new OnnxideError("input", session.placement()[0].reason);

// @ts-expect-error: options are in camelCase.
await load("model.onnx", { cpu_fallback: false });
// @ts-expect-error: there is no such element type.
await session.run({ x: { ...x, type: "float" } });
