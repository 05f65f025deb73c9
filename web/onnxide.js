// The entry point of onnxide.mjs and of the npm package. npm/onnxide.d.ts describes it.

import * as images from "./executor/gpu/pictures/images.js";
import { provideImages } from "./executor/gpu/pictures/lazy.js";

provideImages(images);

export { requestDevice } from "./api/device.js";
export { load } from "./api/session.js";
export { OnnxideError } from "./common/errors.js";
export { support } from "./executor/gpu/adapter.js";
export { GenerationState, generate } from "./generate/index.js";
export { cachedFiles, clearCache } from "./loader/store.js";
export { python } from "./python/start.js";
