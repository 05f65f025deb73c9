// What becomes of the files that the user brings.

import { messageOf } from "./dom.js";
import { readIpynb } from "./ipynb.js";
import { toast } from "./notices.js";

const isNotebook = (/** @type {File} */ file) => /\.ipynb$/i.test(file.name);
const isModel = (/** @type {File} */ file) => /\.onnx$/i.test(file.name);

/** @type {[RegExp, string][]} Models in other formats, and the way from each to ONNX. */
const EXPORTERS = [
  [/\.(pt|pth|ckpt)$/i, "export it with torch.onnx.export"],
  [/\.(safetensors|gguf)$/i, "export its model with optimum-cli export onnx"],
  [/\.(tflite|keras|h5)$/i, "convert it with tf2onnx"],
  [/\.ort$/i, "use the .onnx file that it was made from"],
];

/**
 * Notebooks open, a model is tried, a cell that waits for a file gets it, and all but notebooks
 * stay in `files/`.
 * @param {File[]} dropped
 * @param {import("./workspace.js").Workspace} workspace
 * @param {import("./files.js").Files} files
 */
export async function receive(dropped, workspace, files) {
  const notebooks = dropped.filter(isNotebook);
  const others = dropped.filter((file) => !isNotebook(file));
  const taker = [...files.takers].find(({ wants }) => others.some(wants));
  // What is dropped on a model's page, such as its data file, belongs beside that model.
  const { folder = "" } = workspace.current?.autosave.notebook.metadata.onnxide ?? {};
  const hasModel = others.some(isModel);
  const options = hasModel || taker ? {} : { folder: String(folder), mayReplace: true };
  const added = others.length ? await files.add(others, options) : [];

  const taken = taker && added.find(taker.wants);
  if (taken) taker.take(taken);
  const models = added.filter((file) => file !== taken && isModel(file));
  const model = models.find(({ name }) => /(^|\/)model\.onnx$/.test(name)) ?? models[0];
  if (model && !notebooks.length) workspace.inspect(model.name, `files/${model.name}`);
  if (added.length && !taken && (!model || notebooks.length || model.name.includes("/"))) {
    toast(`Added ${describe(added)}${model ? "" : exportAdvice(added)}`);
  }

  for (const file of notebooks) {
    try {
      workspace.create(readIpynb(await file.arrayBuffer(), file.name));
    } catch (error) {
      toast(`${file.name} could not be opened: ${messageOf(error)}.`);
    }
  }
}

/** @param {File[]} files */
function describe(files) {
  const paths = files.slice(0, 4).map((file) => `files/${file.name}`);
  return paths.join(", ") + (files.length > 4 ? ` and ${files.length - 4} more` : "");
}

/** @param {File[]} files */
function exportAdvice(files) {
  const found = EXPORTERS.find(([suffix]) => files.some((file) => suffix.test(file.name)));
  return found ? `. Only ONNX models run here: ${found[1]}.` : "";
}
