// A worker under Node and Dawn. It answers each line of standard input with a marked line.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

import { commands } from "./commands.js";

const dawn = pathToFileURL(join(process.env.ONNXIDE_NODE_MODULES, "webgpu/index.js"));
const { create, globals } = await import(dawn.href);
Object.assign(globalThis, globals);
navigator.gpu = create([
  "enable-dawn-features=vulkan_enable_f16_on_nvidia",
  "disable-dawn-features=timestamp_quantization",
]);

/** @type {Record<string, Function>} */
const worker = commands(JSON.parse(process.argv[2]));
// An engine that fails may leave a promise rejected. The others still have to be measured.
process.on("unhandledRejection", (error) => console.error(error));

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  let reply;
  try {
    reply = { value: await worker[name](...args) };
  } catch (error) {
    reply = { error: error instanceof Error ? error.message : String(error) };
  }
  console.log(`\nreply ${JSON.stringify(reply)}`);
}
process.exit();
