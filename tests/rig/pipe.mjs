// The executor's end of pipe.py: frames on standard input and output.

import "./dawn.mjs";

import { writeSync } from "node:fs";

import * as bridge from "../../web/bridge/bridge.js";

const [, , asksFd] = process.argv;
const answers = new Map();
let nextQuestion = 0;

function send(header, blobs = [], fd = 1) {
  const text = Buffer.from(JSON.stringify({ ...header, sizes: blobs.map((blob) => blob.length) }));
  const length = Buffer.alloc(4);
  length.writeUInt32LE(text.length);
  const frame = Buffer.concat([length, text, ...blobs]);
  if (fd === 1) process.stdout.write(frame);
  else for (let done = 0; done < frame.length;) done += writeSync(fd, frame, done);
}

bridge.connect((kind, id, json, ...blobs) => {
  const question = nextQuestion++;
  send({ kind, id, json, question }, blobs);
  return kind === "reply" ? undefined : new Promise((resolve) => answers.set(question, resolve));
});

function handle({ kind, id, method, json }, blobs) {
  if (kind === "start") bridge.start(id, method, json, ...blobs);
  else if (kind === "abort") bridge.abort(id);
  else if (kind === "ask") send({ json: bridge.ask(method, json) }, [], Number(asksFd));
  else {
    answers.get(id)([json, blobs]);
    answers.delete(id);
  }
}

let [chunks, buffered, header] = [[], 0, null];
let [stage, needed] = ["length", 4];
process.stdin.on("data", (chunk) => {
  chunks.push(chunk);
  buffered += chunk.length;
  while (buffered >= needed) {
    const all = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    const part = all.subarray(0, needed);
    [chunks, buffered] = [[all.subarray(needed)], buffered - needed];
    if (stage === "length") [stage, needed] = ["header", part.readUInt32LE()];
    else if (stage === "header") {
      header = JSON.parse(part);
      [stage, needed] = ["blobs", header.sizes.reduce((total, size) => total + size, 0)];
    } else {
      let end = 0;
      [stage, needed] = ["length", 4];
      handle(
        header,
        header.sizes.map((size) => new Uint8Array(part.subarray(end, (end += size)))),
      );
    }
  }
});
process.stdin.on("end", () => process.exit(0));
