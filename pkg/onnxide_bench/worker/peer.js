// onnxruntime-web's native WebGPU provider, in one of these modes:
// - "free": as the model comes.
// - "fixed": with the free dimensions fixed.
// - "captured": that, and graph capture.
// - "captured in place": that, for a GroupQueryAttention decoder, whose cache then has a fixed size.

import { ARRAYS, Workload, mapValues, readFeeds } from "./workload.js";

const PROVIDERS = [{ name: "webgpu", validationMode: "disabled" }];

/** @type {any} */
let ort;

/** @param {import("./commands.js").Host} host */
export async function boot(host) {
  if (ort) return;
  ort = await import(`${host.peer}ort.webgpu.bundle.min.mjs`);
  ort.env.wasm.wasmBinary = await host.bytes("peer/ort-wasm-simd-threaded.asyncify.wasm");
  // More threads need a cross-origin isolated page, and serve only nodes that fall to the CPU.
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "error";
}

/**
 * @param {import("./commands.js").Host} host
 * @param {any} job
 * @param {ArrayBuffer} feedBytes
 * @param {string} mode
 */
export async function open(host, job, feedBytes, mode) {
  const folder = job.model.slice(0, job.model.lastIndexOf("/") + 1);
  const externalData = [];
  for (const path of job.dataFiles)
    externalData.push({ path, data: await host.bytes(folder + path) });
  const captured = mode.startsWith("captured");
  const inPlace = mode === "captured in place";
  const dimensions = inPlace ? inPlaceDimensions(job) : job.freeDimensions;
  const kept = Object.fromEntries(
    job.keep.map((/** @type {string} */ name) => [name, "gpu-buffer"]),
  );
  const session = await ort.InferenceSession.create(new Uint8Array(await host.bytes(job.model)), {
    executionProviders: PROVIDERS,
    graphOptimizationLevel: "all",
    logSeverityLevel: 3,
    externalData,
    enableGraphCapture: captured,
    ...(mode !== "free" && { freeDimensionOverrides: dimensions }),
    ...(!captured && job.keep.length && { preferredOutputLocation: kept }),
  });
  const makeRunner = inPlace ? inPlaceRunner : captured ? capturedRunner : plainRunner;
  return new Workload(job, readFeeds(job, feedBytes), await makeRunner(session, job));
}

/**
 * @param {any} session
 * @returns {import("./workload.js").Runner}
 */
function plainRunner(session) {
  /** @param {any} tensor */
  const convert = (tensor) =>
    tensor instanceof ort.Tensor ? tensor : new ort.Tensor(tensor.type, tensor.data, tensor.dims);
  return {
    run: (feeds) => session.run(mapValues(feeds, convert)),
    upload: async (tensor) => write(allocate(tensor), tensor),
    download,
    release: (tensor) => tensor.dispose(),
  };
}

/**
 * A captured graph replays on the buffers of its first run, so host arrays are copied through them.
 * @param {any} session
 * @param {any} job
 * @returns {import("./workload.js").Runner}
 */
function capturedRunner(session, job) {
  /** @type {Record<string, any>} */
  const inputs = {};
  /** @type {Record<string, any> | undefined} */
  let outputs;
  return {
    ...plainRunner(session),
    async run(feeds) {
      for (const [name, feed] of Object.entries(feeds)) {
        inputs[name] =
          feed instanceof ort.Tensor ? feed : write(inputs[name] ?? allocate(feed), feed);
      }
      const latest = await session.run(inputs);
      outputs ??= latest;
      const results = { ...outputs };
      for (const name in results) {
        if (!job.keep.includes(name)) results[name] = await download(results[name]);
      }
      return results;
    },
    release() {},
  };
}

/** @param {any} job */
function inPlaceDimensions({ freeDimensions, tokens }) {
  const prompt = freeDimensions.sequence_length;
  const capacity = prompt + tokens.length;
  return {
    ...freeDimensions,
    sequence_length: tokens.length ? 1 : prompt,
    past_sequence_length: capacity,
    total_sequence_length: capacity,
  };
}

/**
 * Past and present share buffers, and the mask says how much of them is filled. A graph for
 * decoding takes its prompt a token at a time.
 * @param {any} session
 * @param {any} job
 * @returns {Promise<import("./workload.js").Runner>}
 */
async function inPlaceRunner(session, job) {
  const { sequence_length: stride, total_sequence_length: capacity } = inPlaceDimensions(job);
  /** @param {{type: string, shape: number[]}} metadata */
  const zeros = ({ type, shape }) => {
    return {
      type,
      dims: shape,
      data: new ARRAYS[type](shape.reduce((a, b) => a * b)),
    };
  };
  // The peer cannot replay into an output buffer unless it allocated that buffer itself.
  const copier = await ort.InferenceSession.create(Uint8Array.from(job.copyModel), {
    executionProviders: PROVIDERS,
    preferredOutputLocation: "gpu-buffer",
  });
  /** @type {Record<string, any>[]} */
  const [inputs, outputs] = [{}, {}];
  for (const output of session.outputMetadata) {
    outputs[output.name] = (await plainRunner(copier).run({ x: zeros(output) })).y;
  }
  for (const input of session.inputMetadata) {
    const present = outputs[input.name.replace("past_key_values", "present")];
    inputs[input.name] = present ?? allocate(zeros(input));
  }
  let isPrompted = false;
  return {
    ...plainRunner(session),
    async run({ input_ids: ids, attention_mask: mask }) {
      // Decoding leaves the prompt's part of the cache alone, so that is filled only once.
      const first = isPrompted ? ids.data.length - stride : 0;
      isPrompted = true;
      for (let start = first; start < ids.data.length; start += stride) {
        const filled = mask.data.length - ids.data.length + start + stride;
        write(inputs.input_ids, {
          data: ids.data.subarray(start, start + stride),
        });
        write(inputs.attention_mask, {
          data: new BigInt64Array(capacity).fill(1n, 0, filled),
        });
        await session.run(inputs, outputs);
      }
      if (job.keep.includes(job.result)) return outputs;
      return { ...outputs, [job.result]: await download(outputs[job.result]) };
    },
    release() {},
  };
}

/** @param {import("./workload.js").HostTensor} tensor */
function allocate({ type, dims, data }) {
  const buffer = ort.env.webgpu.device.createBuffer({
    size: Math.max(16, Math.ceil(data.byteLength / 16) * 16),
    usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST | GPUBufferUsage.COPY_SRC,
  });
  return ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims });
}

/**
 * @param {any} target
 * @param {{data: ArrayBufferView}} tensor
 */
function write(target, { data }) {
  const { queue } = ort.env.webgpu.device;
  queue.writeBuffer(target.gpuBuffer, 0, data.buffer, data.byteOffset, data.byteLength);
  return target;
}

/** @type {Map<number, GPUBuffer>} */
const staging = new Map();

/**
 * Reads a tensor and leaves it on the GPU, which its own `getData` does not.
 * @param {any} tensor
 */
async function download({ type, dims, size, gpuBuffer }) {
  const { device } = ort.env.webgpu;
  const bytes = Math.ceil((size * ARRAYS[type].BYTES_PER_ELEMENT) / 4) * 4;
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const buffer = staging.get(bytes) ?? device.createBuffer({ size: bytes, usage });
  staging.set(bytes, buffer);
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(gpuBuffer, 0, buffer, 0, bytes);
  device.queue.submit([encoder.finish()]);
  await buffer.mapAsync(GPUMapMode.READ);
  const data = new ARRAYS[type](buffer.getMappedRange().slice(0), 0, size);
  buffer.unmap();
  return { type, dims, data };
}
