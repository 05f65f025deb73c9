/** A name that a model defines twice must have one value. See onnx_io/repeats.py. */

import { OnnxideError } from "../common/errors.js";

/**
 * @param {[message: string, first: number | string, second: number | string][]} repeats Each value
 *   is a SHA-256, or the id of a weight.
 * @param {{read(id: number): Promise<Uint8Array<ArrayBuffer>>, delete(id: number): void}} constants
 */
export async function compareRepeats(repeats, constants) {
  /** @param {number | string} value */
  async function digest(value) {
    if (typeof value === "string") return value;
    const bytes = new Uint8Array(
      await crypto.subtle.digest("SHA-256", await constants.read(value)),
    );
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }
  for (const [message, first, second] of repeats)
    if ((await digest(first)) !== (await digest(second))) throw new OnnxideError("model", message);
  for (const [, , second] of repeats) if (typeof second === "number") constants.delete(second);
}
