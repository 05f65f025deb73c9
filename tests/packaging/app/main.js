import { load } from "onnxide";
import { loadPlan } from "onnxide/plan";

async function main() {
  const session = await load("model.onnx", { cpuFallback: false });
  const data = new Float32Array([1, 2, 3, -4, 5, -6]);
  const feeds = { x: { type: "float32", dims: [2, 3], data } };
  const { y } = await session.run(feeds);
  const saved = await (await loadPlan(await session.save())).run(feeds);
  return {
    dims: y.dims,
    values: [...y.data],
    saved: [...saved.y.data],
    isolated: crossOriginIsolated,
  };
}

globalThis.result = main();
