import type { Device, Feeds, Outputs, RunOptions, Source, ValueInfo } from "./tensors.js";

export * from "./generate.js";
export * from "./page.js";
export * from "./tensors.js";

/** Load what `session.save` or `python -m onnxide export` wrote. It needs no Python. */
export function loadPlan(plan: Source, options?: PlanOptions): Promise<PlanSession>;

export interface PlanOptions {
  /** By default, one that all plans share. */
  device?: Device | GPUDevice;
  onProgress?: (loadedBytes: number, totalBytes: number) => void;
  /** Keep the download in the browser's cache storage. Default: false. */
  cache?: boolean;
  /** Sent with the requests to the plan's origin, and to no other. */
  headers?: HeadersInit;
  signal?: AbortSignal;
}

export interface PlanSession {
  readonly inputs: ValueInfo[];
  readonly outputs: ValueInfo[];
  readonly metadata: Record<string, unknown>;
  readonly device: Device;
  /** Queue a run on a snapshot of `feeds`. What the plan does not cover is "unsupported". */
  run<Kept extends string = never>(
    feeds: Feeds,
    options?: RunOptions<Kept>,
  ): Promise<Outputs<Kept>>;
  /** Free the weights. Kept tensors stay valid. */
  close(): void;
}
