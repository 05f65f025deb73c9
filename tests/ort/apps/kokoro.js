import { env } from "@huggingface/transformers";
import { KokoroTTS } from "kokoro-js";

Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/hub/" });
env.useBrowserCache = false;
env.backends.onnx.wasm.wasmPaths = "/peer/";

globalThis.perform = async (model, device) => {
  const speaker = await KokoroTTS.from_pretrained(model, { dtype: "fp32", device });
  return [...(await speaker.generate("Hi there.", { voice: "af_heart" })).audio];
};
