/** A public session's method that gives the executor's. Sessions pass between bundles. */
export const EXECUTOR = Symbol.for("onnxide.executor");

// The values of the two programs of compiler/generation/programs.py.
export const LOGITS = "generate:logits";
export const SAMPLER_INPUTS = [LOGITS, "generate:settings", "generate:seen"];
export const SAMPLER_OUTPUTS = ["generate:token", "generate:ids", "generate:now seen"];
