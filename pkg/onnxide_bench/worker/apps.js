// Whole apps, timed from outside: `generate`, and transformers.js on either runtime.

import { dispatchCount } from "./meter.js";
import { Workload, mapValues, readFeeds } from "./workload.js";

/** @import { Host } from "./commands.js" */

const SAMPLING = { temperature: 0.7, topK: 50 };

class App extends Workload {
  /**
   * @param {any} job
   * @param {() => Promise<unknown>} act
   * @param {() => Promise<{dims: number[], data: ArrayLike<number>}>} output What the oracle checks.
   */
  constructor(job, act, output) {
    super(job, [], /** @type {any} */ (null));
    this.act = act;
    this.output = output;
  }

  async first() {
    const start = performance.now();
    await this.act();
    return { first_ms: performance.now() - start };
  }

  async sample() {
    const [start, dispatches] = [performance.now(), dispatchCount()];
    await this.act();
    const count = this.job.generates || 1;
    return [(performance.now() - start) / count, (dispatchCount() - dispatches) / count];
  }

  /** @param {number[]} indices */
  async result(indices) {
    const { dims, data } = await this.output();
    return { shape: dims, sample: indices.map((index) => data[index]) };
  }
}

/** @param {number} made @param {any} job */
function checkCount(made, { generates }) {
  if (made !== generates) throw new Error(`it gave ${made} tokens, not ${generates}`);
}

/** @param {Host} host @param {any} job @param {ArrayBuffer} feedBytes */
async function openGenerate(host, job, feedBytes) {
  const { generate, load } = await import(`${host.product}onnxide.mjs`);
  const session = await load(host.server + job.model, { cpuFallback: false });
  const prompt = readFeeds(job, feedBytes)[0].input_ids.data;
  const options = { maxTokens: job.generates, ...(job.samples && SAMPLING) };
  /** @param {object} options */
  const write = (options) => Array.fromAsync(generate(session, prompt, options));
  const act = async () => checkCount((await write(options)).length, job);
  return new App(job, act, async () => {
    let data = new Float32Array();
    await write({ maxTokens: 1, onLogits: (/** @type {any} */ logits) => void (data = logits) });
    return { dims: [data.length], data };
  });
}

/** The published file, with its imports pointed at `runtime` as a bundler's alias would. @param {Host} host @param {string} runtime */
async function importTransformers(host, runtime) {
  const source = new TextDecoder().decode(await host.bytes("transformers/transformers.web.js"));
  const aliased = source.replace(/from "onnxruntime-[^"]+"/g, `from "${runtime}"`);
  const library = await import(
    URL.createObjectURL(new Blob([aliased], { type: "text/javascript" }))
  );
  Object.assign(library.env, { allowLocalModels: true, allowRemoteModels: false });
  Object.assign(library.env, { localModelPath: "/", useBrowserCache: false, useWasmCache: false });
  delete library.env.backends.onnx.wasm.wasmPaths;
  return library;
}

/** @param {Host} host @param {any} job @param {ArrayBuffer} feedBytes @param {string} runtime */
async function openTransformers(host, job, feedBytes, runtime) {
  const { AutoModel, AutoModelForCausalLM, Tensor } = await importTransformers(host, runtime);
  const [given] = readFeeds(job, feedBytes);
  const feeds = mapValues(given, ({ type, data, dims }) => new Tensor(type, data, dims));
  const folder = job.model.slice(0, job.model.lastIndexOf("/"));
  const externalData = [];
  for (const path of job.dataFiles)
    externalData.push({ path, data: new Uint8Array(await host.bytes(`${folder}/${path}`)) });
  // The type only picks the file's name.
  const options = { device: "webgpu", dtype: "fp32", subfolder: "" };
  if (!job.generates) {
    const config = { model_type: "bert" };
    const model = await AutoModel.from_pretrained(folder, { ...options, config });
    const embed = async () => (await model(feeds))[job.result];
    return new App(job, embed, embed);
  }
  const [, heads, , size] = given["past_key_values.0.key"].dims;
  const layers = Object.keys(given).filter((name) => name.endsWith(".key")).length;
  const model = await AutoModelForCausalLM.from_pretrained(folder, {
    ...options,
    config: { model_type: "llama", num_hidden_layers: layers, num_key_value_heads: heads },
    session_options: { externalData, freeDimensionOverrides: { kv_cache_dim: size } },
  });
  const prompt = { input_ids: feeds.input_ids, attention_mask: feeds.attention_mask };
  const sampling = { do_sample: true, temperature: SAMPLING.temperature, top_k: SAMPLING.topK };
  const how = { max_new_tokens: job.generates, eos_token_id: -1, ...(job.samples && sampling) };
  const act = async () => {
    const text = await model.generate({ ...prompt, ...how });
    checkCount(text.dims[1] - prompt.input_ids.dims[1], job);
  };
  return new App(job, act, async () => {
    const { logits, ...cache } = await model(prompt);
    for (const tensor of Object.values(cache)) /** @type {any} */ (tensor).dispose();
    const vocabulary = logits.dims.at(-1);
    return { dims: [vocabulary], data: logits.to("float32").data.slice(-vocabulary) };
  });
}

/** @param {string} kind The engine. @param {Host} host @param {any} job @param {ArrayBuffer} feedBytes */
export function open(kind, host, job, feedBytes) {
  if (kind === "peer")
    return openTransformers(host, job, feedBytes, `${host.peer}ort.webgpu.bundle.min.mjs`);
  if (job.app === "generate") return openGenerate(host, job, feedBytes);
  return openTransformers(host, job, feedBytes, `${host.product}ort.mjs`);
}
