// The executor in a Node process of its own, for runtime/transport/pipe: node pipe.js [FD]
//
// A frame is a length, that much JSON, and then the blobs whose `sizes` the JSON gives. Frames come
// on standard input, and leave on the file descriptor FD, or else on standard output.

import { Buffer } from "node:buffer";
import { writeSync } from "node:fs";

import * as bridge from "../bridge.js";

/** @type {Map<number, (answer: import("../protocol.js").Answer) => void>} */
const awaited = new Map();
let nextQuestion = 1;
const output = Number(process.argv[2] ?? 1);

/** @param {object} header @param {Uint8Array[]} [blobs] */
function send(header, blobs = []) {
  const text = Buffer.from(JSON.stringify({ ...header, sizes: blobs.map((blob) => blob.length) }));
  const length = Buffer.alloc(4);
  length.writeUInt32LE(text.length);
  // Python reads without pause, on a thread of its own, so this blocks only briefly.
  for (const part of [Buffer.concat([length, text]), ...blobs]) {
    for (let done = 0; done < part.length;) {
      done += writeSync(output, part, done, Math.min(part.length - done, 1 << 30));
    }
  }
}

bridge.connect((kind, id, json, blobs) => {
  if (kind === "reply") return send({ kind, id, json }, blobs);
  const question = nextQuestion++;
  send({ kind, id, json, question }, blobs);
  return new Promise((resolve) => awaited.set(question, resolve));
});

/** @param {{kind: string, id: number, method: string, json: string}} header @param {Uint8Array[]} blobs */
function handle({ kind, id, method, json }, blobs) {
  if (kind === "start") bridge.start(id, method, json, blobs);
  else if (kind === "abort") bridge.abort(id);
  else if (kind === "ask") send({ kind: "answer", id, json: bridge.ask(method, json) });
  else {
    awaited.get(id)?.([json, blobs]);
    awaited.delete(id);
  }
}

/** Yields each buffer that is to be filled next. @returns {Generator<Uint8Array, never>} */
function* frames() {
  for (;;) {
    const length = Buffer.alloc(4);
    yield length;
    const text = Buffer.alloc(length.readUInt32LE());
    yield text;
    const header = JSON.parse(text.toString());
    const blobs = header.sizes.map((/** @type {number} */ size) => new Uint8Array(size));
    yield* blobs;
    handle(header, blobs);
  }
}

const buffers = frames();
let unfilled = buffers.next().value;
process.stdin.on("data", (/** @type {Buffer} */ chunk) => {
  for (let at = 0; at < chunk.length;) {
    const copied = chunk.copy(unfilled, 0, at);
    at += copied;
    unfilled = unfilled.subarray(copied);
    while (!unfilled.length) unfilled = buffers.next().value;
  }
});
// An orderly exit would wait for whatever Dawn is doing.
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL"));
