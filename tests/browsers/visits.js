// Two visits to a page that uses the npm package. Each posts what it saw.

import { load } from "./onnxide/onnxide.mjs";
import { loadPlan } from "./onnxide/plan.mjs";

const isFirst = !location.search;

async function invert(session) {
  const scene = new OffscreenCanvas(8, 6).getContext("2d");
  Object.assign(scene, { fillStyle: "#c83264" }).fillRect(0, 0, 8, 6);
  const x = await session.device.fromImage(scene.canvas);
  const { y } = await session.run({ x }, { keep: ["y"] });
  const canvas = document.createElement("canvas");
  await y.draw(canvas);
  scene.drawImage(canvas, 0, 0);
  return [...scene.getImageData(3, 3, 1, 1).data];
}

async function visit() {
  let workers = 0;
  globalThis.Worker = class extends Worker {
    number = ++workers;
  };
  const session = await load("negative.onnx", { cache: true });
  const pixels = [await invert(session)];
  if (isFirst) pixels.push(await invert(await loadPlan(await session.save())));
  return { pixels, workers };
}

const seen = await visit().catch((error) => `${error}\n${error.stack}`);
await fetch("/", { method: "POST", body: JSON.stringify(seen) });
if (isFirst) location.search = "again";
