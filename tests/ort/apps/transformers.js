// An app on transformers.js that knows nothing of onnxide.

import * as transformers from "@huggingface/transformers";

const { RawImage, env, pipeline } = transformers;
Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/hub/" });
env.useBrowserCache = env.useWasmCache = false;
env.backends.onnx.wasm.wasmPaths = "/peer/";

const FLOAT32 = { dtype: "fp32", quantized: false }; // The second is version 2's.
const TEXTS = ["w5 w17 w250 w9", "w100 w3"];
const wave = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i * 1e-5));

async function write(pipe, options) {
  Math.random = () => 0.6;
  Reflect.get(transformers, "random")?.seed(1); // From version 4.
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
  padding: [
    "text-generation",
    "llama",
    (pipe) => pipe(TEXTS, { max_new_tokens: 4, repetition_penalty: 1.5 }),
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

/** The small sessions that it makes for itself. */
async function helpers() {
  const { Tensor, interpolate_4d, matmul, rfft, slice, topk } = { ...transformers };
  const tensor = (...dims) => {
    const count = dims.reduce((a, b) => a * b);
    return new Tensor("float32", wave(1000 + count).slice(1000), dims);
  };
  const results = [];
  for (const mode of ["nearest", "bilinear", "bicubic"])
    results.push(await interpolate_4d(tensor(1, 2, 5, 7), { size: [8, 3], mode }));
  results.push(await matmul(tensor(3, 5), tensor(5, 2)));
  results.push(await rfft(tensor(2, 12), new Tensor("int64", [1n], [])));
  results.push(await slice(tensor(4, 6), [1, -1], [3, 0], [0, 1], [1, -2]));
  results.push(...(await topk(tensor(2, 300), 5)));
  return results.map(({ dims, data }) => [dims, Array.from(data, Number)]);
}

globalThis.perform = async (name, device) => {
  if (name === "helpers") return helpers();
  const [task, model, use] = tasks[name];
  const pipe = await pipeline(task, model, { ...FLOAT32, ...(device && { device }) });
  const result = await use(pipe);
  await pipe.dispose();
  return result;
};
