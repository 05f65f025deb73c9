/** What `onnxide` and `onnxide/plan` can tell about the browser that they run in. */

/** Whether models can run here. It downloads nothing. */
export function support(): Promise<Support>;

export type Support =
  | { ok: true; reason: null; adapter: AdapterInfo }
  /** `reason` gives the cause, and what the visitor can do. */
  | { ok: false; reason: string; adapter: null };

export interface AdapterInfo {
  vendor: string;
  architecture: string;
  device: string;
  description: string;
  /** Whether it computes on the CPU, and so slowly. */
  isFallbackAdapter: boolean | null;
}

/** The files that `cache: true` has kept, most recently used first. */
export function cachedFiles(): Promise<CachedFile[]>;

export interface CachedFile {
  /** Without its query. */
  url: string;
  bytes: number;
  /** As `Date.now()` gives it. */
  lastUsed: number;
}

/** Remove the kept file of one URL, or else all kept files and compiled plans. */
export function clearCache(url?: string | URL): Promise<void>;
