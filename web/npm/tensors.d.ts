/** What `onnxide` and `onnxide/plan` share. */

/** NumPy's names, and those of `ml_dtypes`. */
export type ElementType =
  | "bool"
  | "string"
  | `${"int" | "uint"}${2 | 4 | 8 | 16 | 32 | 64}`
  | `float${16 | 32 | 64}`
  | "bfloat16"
  | `float8_${"e4m3fn" | "e4m3fnuz" | "e5m2" | "e5m2fnuz" | "e8m0fnu"}`
  | `float6_${"e2m3fn" | "e3m2fn"}`
  | "float4_e2m1fn"
  | `complex${64 | 128}`;

/**
 * The typed array of the element type. A type without one is given as its bits: bfloat16 in a
 * Uint16Array (float16 too, where Float16Array is missing), and bool and the smaller types in a
 * Uint8Array, with 4- and 2-bit elements packed from the low end of each byte.
 */
export type TensorData =
  | (ArrayBufferView & ArrayLike<number> & Iterable<number>)
  | BigInt64Array
  | BigUint64Array
  | string[];

export interface Tensor<Data = TensorData> {
  type: ElementType;
  dims: readonly number[];
  /** In row-major order. */
  data: Data;
}

/** An output named in `keep`. It stays on the GPU, never changes, and can be fed to a later run. */
export interface GpuTensor {
  readonly type: ElementType;
  readonly dims: readonly number[];
  getData(): Promise<TensorData>;
  /** Show it on a canvas, which takes its size. It has 1, 3 or 4 channels, first or last. */
  draw(canvas: HTMLCanvasElement | OffscreenCanvas, options?: DrawOptions): Promise<void>;
  /** Copy it, in row-major order, to the start of a buffer with the usage COPY_DST or STORAGE. */
  copyTo(gpuBuffer: GPUBuffer): Promise<void>;
  /** Free it now, instead of when it is collected. */
  close(): void;
}

export interface DrawOptions {
  /** The value that is black. Default: 0. */
  low?: number;
  /** The value that is white. Default: 1, and 255 for integers. */
  high?: number;
  /** Needed only if the shape leaves it open where the channels are. */
  layout?: "nchw" | "nhwc";
}

export interface Device {
  readonly gpuDevice: GPUDevice;
  readonly info: { vendor: string; architecture: string; device: string; description: string };
  readonly limits: Readonly<Record<string, number>>;
  readonly features: ReadonlySet<string>;
  readonly lost: boolean;
  /** GPU bytes that onnxide holds: now, of those the ones waiting for reuse, and at most. */
  memory(): { live: number; idle: number; peak: number };
  /** A picture as a kept tensor: by default float32 RGB in 0..1, shaped [1, 3, height, width]. */
  fromImage(source: Picture, options?: ImageOptions): Promise<GpuTensor>;
  /** A kept tensor with a copy of `data`, or of a buffer with the usage COPY_SRC or STORAGE. */
  tensor(
    tensor: Exclude<Feed, GpuTensor> | (Omit<Tensor, "data"> & { gpuBuffer: GPUBuffer }),
  ): GpuTensor;
  destroy(): void;
}

/** A Blob holds a picture file. */
export type Picture = CanvasImageSource | ImageData | Blob;

export interface ImageOptions {
  /** A side that is not given keeps the picture's proportions. */
  width?: number;
  height?: number;
  /** Stretch, crop to the centre, or add black bars. Default: "fill". */
  fit?: "fill" | "cover" | "contain";
  /** Each channel becomes (value - mean) / std, with values in 0..1. */
  mean?: number | ArrayLike<number>;
  std?: number | ArrayLike<number>;
  /** Default: "nchw". */
  layout?: "nchw" | "nhwc";
  /** An integer type holds 0 to 255. Default: "float32". */
  type?: "float32" | "float16" | "uint8" | "int32";
}

type Feed = Tensor<TensorData | readonly (number | bigint | boolean)[]> | GpuTensor;

/** By input name. A sequence is an array, and an absent optional is `null`. */
export type Feeds = Record<string, Feed | Feed[] | null>;

/** By output name. Cast a sequence to an array; an absent optional is `null`. */
export type Outputs<Kept extends string = never> = Record<Kept, GpuTensor> & Record<string, Tensor>;

export interface RunOptions<Kept extends string = never> {
  /** The values to compute, by default the model's outputs. */
  outputs?: string[];
  keep?: Kept[];
  /** Makes random operators repeatable. */
  seed?: number;
  signal?: AbortSignal;
}

/** An input or an output. What the model does not declare is `null`. */
export interface ValueInfo {
  name: string;
  type: ElementType | null;
  /** A free dimension is a string. */
  dims: (number | string)[] | null;
  sequence: boolean;
  optional: boolean;
}

/** A URL, or the bytes themselves. */
export type Source = string | URL | Blob | ArrayBuffer | ArrayBufferView;

export type ErrorCode =
  | "load"
  | "model"
  | "unsupported"
  | "limit"
  | "input"
  | "closed"
  | "device"
  | "device-lost"
  | "cancelled"
  | "error";

/** Every error that onnxide raises on purpose. */
export class OnnxideError extends Error {
  constructor(code: ErrorCode, message: string);
  code: ErrorCode;
}
