// What python/notebook.py needs from the browser.

import { Tokenizer } from "@huggingface/tokenizers";
import { send } from "./outbox.js";

/** @type {Map<number, (reply: unknown) => void>} */
const questions = new Map();
let lastId = 0;

/**
 * Ask the page for something that only it can do. See requests.js.
 * @param {number} count Of the run that asks.
 * @param {string} kind
 * @param {unknown} details
 */
export function ask(count, kind, details) {
  return new Promise((resolve) => {
    questions.set(++lastId, resolve);
    send({ type: "ask", id: lastId, count, kind, details });
  });
}

/** @param {{id: number, reply: unknown}} message */
export function answer({ id, reply }) {
  questions.get(id)?.(reply);
  questions.delete(id);
}

/**
 * @param {string} definition The text of tokenizer.json.
 * @param {string} config The text of tokenizer_config.json.
 */
export function loadTokenizer(definition, config) {
  const tokenizer = new Tokenizer(JSON.parse(definition), JSON.parse(config));
  return {
    encode: (/** @type {string} */ text, /** @type {boolean} */ special) =>
      tokenizer.encode(text, { add_special_tokens: special }).ids,
    decode: (/** @type {number[]} */ ids) => tokenizer.decode(ids, { skip_special_tokens: true }),
    id_of: (/** @type {string} */ token) => tokenizer.token_to_id(token),
  };
}

/**
 * Decode an image to RGBA, on white. Given a size, scale its middle to fill that.
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {number} wantedWidth
 * @param {number} wantedHeight
 */
export async function readImage(bytes, wantedWidth, wantedHeight) {
  const bitmap = await createImageBitmap(new Blob([bytes]));
  const [width, height] = [wantedWidth || bitmap.width, wantedHeight || bitmap.height];
  const scale = Math.max(width / bitmap.width, height / bitmap.height);
  const [drawnWidth, drawnHeight] = [bitmap.width * scale, bitmap.height * scale];
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("the image is too large for a canvas");
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  const [left, top] = [(width - drawnWidth) / 2, (height - drawnHeight) / 2];
  context.drawImage(bitmap, left, top, drawnWidth, drawnHeight);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}
