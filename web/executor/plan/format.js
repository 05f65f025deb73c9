// The plan: plain data that the Python compiler writes and the executor runs.
//
// A program is a list of candidate segments. The first whose signature and guards fit the values
// at hand runs. It ends with `results`, or with `requests` whose answers enter one of its `next`
// segments. An `Expression` is an index into its segment's `expressions`.

/** @typedef {number} Expression */

/**
 * A buffer: a slot of the session's temporaries, a value of the run, a constant, or the fault
 * word. In a binding, a third item gives the page.
 * @typedef {[place: "temporary" | "value" | "constant" | "status", id: number, page?: number]} Reference
 */

/**
 * @typedef {object} Dispatch
 * @property {number} shader
 * @property {string} label
 * @property {string[]} nodes The ONNX nodes whose work it does.
 * @property {Reference[]} bindings
 * @property {number[]} words The uniform struct. Word 0 is the first workgroup, word 1 the end.
 * @property {[word: number, value: Expression][]} patches
 * @property {Expression} groups
 * @property {Expression} work Arithmetic operations, or 0 if few.
 * @property {Expression} [rounds] How often it is dispatched, if not once. `work` is of one round.
 * @property {boolean} lazy Compile it only when it has work to do.
 * @property {Expression} [when] Whether this variant is the chosen one. It may have no groups yet.
 */

/** A variant to ask the compiler for once it has work. A saved plan has none. @typedef {{deferred: true, groups: Expression}} Deferred */
/** @typedef {{clear: Reference, bytes: Expression}} Clear */
/** @typedef {{copy: Reference, to: Reference, offset: Expression, bytes: Expression}} Copy */
/** @typedef {{slots: Expression[], steps: (Dispatch | Clear | Copy | Deferred)[]}} Steps */

/**
 * A tensor that leaves a segment: in a buffer, as expressions, or written out.
 * @typedef {object} Leaving
 * @property {string} type
 * @property {Expression[]} dims
 * @property {Reference} [buffer]
 * @property {number[]} [order] The axes from outermost to innermost in the buffer.
 * @property {Expression[]} [items]
 * @property {unknown[]} [literal]
 */
/** @typedef {Leaving | Leaving[] | null} LeavingValue */

/**
 * @typedef {object} Request
 * @property {LeavingValue[]} [read] Read these back.
 * @property {LeavingValue[]} [cpu] Hand these to the CPU fallback.
 * @property {string} [label] With `nodes`, names the fallback's work in a profile.
 * @property {string[]} [nodes]
 * @property {LeavingValue[]} [loop] Trip count, condition, carried values, then invariant ones.
 * @property {number} [carried]
 * @property {number} [scans]
 * @property {boolean} [holds] Whether the loop's sequences are held ones (run/sequences.js).
 * @property {LeavingValue[]} [branch] A condition to read, then the values that `body` also takes.
 *   It runs once, and the sequences that it gives are held.
 * @property {Segment[]} [body]
 * @property {LeavingValue[]} [sequence] A held sequence, then maybe a position and an item.
 * @property {"at" | "insert" | "erase" | "list" | "stack" | "join"} [action] What to do with those.
 */

/**
 * A buffer that outlives its segment. With `grows` it starts with the `headBytes` of that buffer,
 * and is that very buffer if there is room and it is none of the values in `unless`.
 * @typedef {{id: number, bytes: Expression, grows?: Reference, headBytes?: Expression, unless?: number[]}} NewValue
 */

/**
 * @typedef {object} Segment
 * @property {number} id
 * @property {string} accepts The signature of the arriving values.
 * @property {number[]} slots The value id of each arriving tensor, or -1.
 * @property {[symbol: number, tensor: number, source: "dim" | "item" | "word" | "gaps", position: number][]} symbols
 * @property {[op: string, a: number, b?: number, c?: number][]} expressions
 * @property {[condition: Expression, expected: boolean][]} guards
 * @property {Record<number, {code: string, access: string}>} shaders Those that no earlier segment brought.
 * @property {{id: number, bytes: number, blob?: number}[]} constants Uploaded, or filled by `setup`.
 * @property {Steps} setup Runs once, when the segment is installed.
 * @property {[step: number, weight: number, replacement: number][]} [release] Weights that are
 *   freed after a step of `setup`, because a repacked constant holds their elements.
 * @property {NewValue[]} values
 * @property {Steps} main
 * @property {Record<number, string | (string | number)[]>} faults Each one's message; a number stands for that expression.
 * @property {number[]} drop Values that no later segment reads.
 * @property {LeavingValue[]} [results]
 * @property {Request[]} [requests]
 * @property {Segment[]} [next]
 */

/**
 * An input or output as the model declares it.
 * @typedef {object} Declared
 * @property {string} name
 * @property {string | null} type
 * @property {(number | string)[] | null} dims
 * @property {boolean} [sequence]
 * @property {boolean} [optional]
 * @property {boolean} [hasDefault]
 */

/**
 * The key of the program for these fed inputs, requested outputs and kept outputs.
 * @param {string[]} feeds
 * @param {string[]} outputs
 * @param {string[]} keep
 */
export function programKey(feeds, outputs, keep) {
  return JSON.stringify([feeds, outputs, keep]);
}
