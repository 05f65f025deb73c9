/** Every error that onnxide raises on purpose. `code` matches a subclass of Python's `onnxide.Error`. */
export class OnnxideError extends Error {
  /**
   * @param {string} code load, model, unsupported, limit, input, closed, device, device-lost, internal or cancelled
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "OnnxideError";
    this.code = code;
  }

  /** Each bundle has its own copy of this class. Subclasses inherit this. @param {any} error */
  static [Symbol.hasInstance](error) {
    if (this !== OnnxideError) return super[Symbol.hasInstance](error);
    return error instanceof Error && error.name === "OnnxideError";
  }
}

/** @param {AbortSignal} [signal] */
export function throwIfCancelled(signal) {
  if (signal?.aborted) throw new OnnxideError("cancelled", "the call was cancelled");
}

/**
 * The error for a fault that a shader reported, if the segment knows its code.
 * @param {string | (string | number)[] | undefined} message @param {Float64Array} sizes
 */
export function faultError(message, sizes) {
  if (!message) return null;
  const parts = [message].flat().map((part) => (typeof part === "number" ? sizes[part] : part));
  return new OnnxideError("input", parts.join(""));
}
