// @ts-ignore: these types exist only if the optional `pyodide` package is installed.
import type { PyodideConfig, PyodideInterface } from "pyodide";

import type { Device, Feeds, Outputs, RunOptions, Source, ValueInfo } from "./tensors.js";

export * from "./generate.js";
export * from "./page.js";
export * from "./tensors.js";

/** Load an ONNX model. Python starts when there is something to compile. */
export function load(model: Source, options?: LoadOptions): Promise<Session>;

/**
 * Pyodide in the calling page or worker, with `onnxide` importable. There is only ever one, and
 * only the first call's options count. All but `preload` go to `loadPyodide`.
 *
 * `onnx` and other seldom used modules download in the background, and an import that comes sooner
 * blocks. With `preload` the start waits for them.
 */
export function python(options?: PyodideConfig & { preload?: boolean }): Promise<PyodideInterface>;

/** A new device, by default with the adapter's highest limits and every useful feature. */
export function requestDevice(options?: DeviceOptions): Promise<Device>;

export interface LoadOptions {
  /** By default, one that all sessions share. */
  device?: Device | GPUDevice;
  /** Whether a node that the GPU cannot run may run on the CPU. Default: true. */
  cpuFallback?: boolean;
  /** The model's data files by name, if they are not beside its URL. */
  externalData?: Record<string, Source> | Map<string, Source>;
  onProgress?: (loadedBytes: number, totalBytes: number | null) => void;
  /** Keep the download in the browser's cache storage. Default: false. */
  cache?: boolean;
  /** Sent with the requests to the model's origin, and to no other. */
  headers?: HeadersInit;
  /** Keep compiled plans between visits, so that a later one needs no Python. Default: true. */
  planCache?: boolean;
  /** Compile in a worker. Default: true on a page, unless `python()` has been called there. */
  worker?: boolean;
  /** Whether float16 runs on a GPU without `shader-f16`. Default: true. */
  emulateF16?: boolean;
  /** How the slices of a deep matrix product are summed. Default: "two-pass". */
  splitK?: "two-pass" | "atomic";
  /** With "float32", doubles narrow and `accuracy_level` is ignored. Default: "model". */
  precision?: "model" | "float32";
  signal?: AbortSignal;
}

export interface Session {
  readonly inputs: ValueInfo[];
  readonly outputs: ValueInfo[];
  readonly metadata: Metadata;
  /** How many nodes of each operator the model has. */
  readonly operators: Record<string, number>;
  readonly device: Device;
  /** Queue a run on a snapshot of `feeds`. */
  run<Kept extends string = never>(
    feeds: Feeds,
    options?: RunOptions<Kept>,
  ): Promise<Outputs<Kept>>;
  /** Run once, and time each dispatch on the GPU. */
  profile(feeds: Feeds, options?: RunOptions): Promise<Profile>;
  /** Where each node of the latest run ran, and why. */
  placement(): Placement[];
  /** The WGSL that did a node's work in the latest run, or all of that run's. */
  shaders(node?: string): string[];
  /**
   * A plan that `loadPlan` runs with no Python. Unless `portable` is false, it keeps to WebGPU's
   * default limits and features.
   */
  save(options?: { portable?: boolean; signal?: AbortSignal }): Promise<Uint8Array<ArrayBuffer>>;
  /** Free the weights and plans. Kept tensors stay valid. */
  close(): void;
}

export interface Metadata {
  producerName: string;
  graphName: string;
  domain: string;
  description: string;
  graphDescription: string;
  version: number;
  props: Record<string, string>;
}

export interface Placement {
  node: string;
  op: string;
  /** "host" is work on shapes and constants, done while compiling; "cpu" is the fallback. */
  place: "gpu" | "host" | "cpu";
  reason: string;
  /** Each fusion that applied to the node, or that declined and why. */
  rewrites: string[];
}

export interface Profile {
  dispatches: { kernel: string; nodes: string[]; start: number; milliseconds: number }[];
  milliseconds: number;
  /** JSON for Perfetto or chrome://tracing. */
  chromeTrace(): string;
}

export interface DeviceOptions {
  /** Caps on what the compiler may use, also below WebGPU's defaults. */
  limits?: Record<string, number>;
  /** The only features to use. */
  features?: Iterable<string>;
}
