import { load } from "onnxide";

async function main() {
  const session = await load("model.onnx", { cpuFallback: false });
  const data = new Float32Array([1, 2, 3, -4, 5, -6]);
  const { y } = await session.run({ x: { type: "float32", dims: [2, 3], data } });
  return { dims: y.dims, values: [...y.data], isolated: crossOriginIsolated };
}

globalThis.result = main();
