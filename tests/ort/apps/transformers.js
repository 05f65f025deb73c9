// An app on transformers.js that knows nothing of onnxide.

import * as transformers from "@huggingface/transformers";

const { RawImage, env, pipeline } = transformers;
Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/hub/" });
env.useBrowserCache = env.useWasmCache = false;
env.backends.onnx.wasm.wasmPaths = "/peer/";

const TEXTS = ["w5 w17 w250 w9", "w100 w3"];
const wave = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i * 1e-5));

async function write(pipe, options) {
  Math.random = () => 0.6;
  transformers.random?.seed(1);
  return pipe(TEXTS[0], { max_new_tokens: 12, ...options });
}

const tasks = {
  embeddings: [
    "feature-extraction",
    "bert",
    async (pipe) => (await pipe(TEXTS, { pooling: "mean", normalize: true })).tolist(),
  ],
  classification: ["text-classification", "judge", (pipe) => pipe(TEXTS, { top_k: 3 })],
  generation: [
    "text-generation",
    "llama",
    async (pipe) => [await write(pipe, {}), await write(pipe, { do_sample: true, top_k: 20 })],
  ],
  speech: [
    "automatic-speech-recognition",
    "whisper",
    (pipe) => pipe(wave(16_000), { max_new_tokens: 8 }),
  ],
  pictures: [
    "image-classification",
    "resnet",
    (pipe) => {
      const pixels = Uint8ClampedArray.from(wave(32 * 32 * 3), (x) => 128 + 127 * x);
      return pipe(new RawImage(pixels, 32, 32, 3));
    },
  ],
};

globalThis.perform = async (name, device) => {
  const [task, model, use] = tasks[name];
  const pipe = await pipeline(task, model, { dtype: "fp32", ...(device && { device }) });
  const result = await use(pipe);
  await pipe.dispose();
  return result;
};
