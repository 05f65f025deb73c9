// Size expressions, evaluated as data. ir/symbolic.py holds the same operations.

import { OnnxideError } from "../../common/errors.js";

const floats = new DataView(new ArrayBuffer(8));
const EXACT = Number.MAX_SAFE_INTEGER;

/** @param {(x: number) => number} round @returns {(x: number) => number} */
const whole = (round) => (x) => round(Math.min(Math.max(x, -EXACT), EXACT)) || 0;

/** @type {Record<string, (a: number, b: number, c: number) => number>} */
const OPERATIONS = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => (b ? Math.floor(a / b) : 0),
  mod: (a, b) => (b ? a - Math.floor(a / b) * b : 0),
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  positive: (a) => +(a > 0),
  zero: (a) => +(a === 0),
  select: (condition, a, b) => (condition ? a : b),
  real: (a) => a + 0, // A whole number has no sign of zero.
  below: (a, b) => +(a < b),
  same: (a, b) => +(a === b),
  down: Math.floor,
  up: Math.ceil,
  nearest: (a) => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a)),
  quotient: (a, b) => a / b,
  sqrt: Math.sqrt,
  round32: Math.fround,
  floor: whole(Math.floor),
  ceil: whole(Math.ceil),
  trunc: whole(Math.trunc),
  bits32: (a) => (floats.setFloat32(0, a), floats.getUint32(0)),
  low64: (a) => (floats.setFloat64(0, a), floats.getUint32(4)),
  high64: (a) => (floats.setFloat64(0, a), floats.getUint32(0)),
};

/**
 * @param {import("./format.js").Segment["expressions"]} rows
 * @param {number[]} symbols
 */
export function evaluate(rows, symbols) {
  const values = new Float64Array(rows.length);
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    const op = row[0];
    if (op === "constant") values[i] = row[1];
    else if (op === "symbol") values[i] = symbols[row[1]];
    else if (Object.hasOwn(OPERATIONS, op))
      values[i] = OPERATIONS[op](values[row[1]], values[row[2] ?? 0], values[row[3] ?? 0]);
    else throw new OnnxideError("unsupported", `the plan uses an unknown operation, ${op}`);
  }
  return values;
}
