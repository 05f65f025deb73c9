// What onnxide.mjs has in the place of generate/tokens.js, which is one of its assets. An import that
// a bundler could follow would split the app, which Vite 7 and older refuse to do to a worker.

import { findAssets } from "../python/assets.js";

/** @type {typeof import("../generate/tokens.js").tokensFrom} */
export async function* tokensFrom(session, prompt, options) {
  const url = (await findAssets())["generate.mjs"];
  const loop = await import(/* @vite-ignore */ /* webpackIgnore: true */ url);
  yield* loop.tokensFrom(session, prompt, options);
}
