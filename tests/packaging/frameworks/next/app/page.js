"use client";

// The server imports this too, to render the page ahead.
import { load } from "onnxide";
import { createElement, useEffect } from "react";

async function main() {
  const session = await load("/sub/path/model.onnx");
  const feeds = { x: { type: "float32", dims: [2, 3], data: [1, 2, 3, -4, 5, -6] } };
  const { y } = await session.run(feeds);
  const { loadPlan } = await import("onnxide/plan");
  const saved = await (await loadPlan(await session.save())).run(feeds);
  return { values: [...y.data], saved: [...saved.y.data] };
}

export default function Page() {
  useEffect(() => void (globalThis.result = main()), []);
  return createElement("p", null, "onnxide");
}
