import { loadPyodide } from "./pyodide/pyodide.mjs";

// An onnxruntime script, with its import changed.
const script = `
import numpy as np
import onnxide.compat as ort

session = ort.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
feed = np.array([[1, 2, 3], [-4, 5, -6]], np.float32)
(y,) = session.run(None, {session.get_inputs()[0].name: feed})
assert all(node.place == "gpu" for node in session.session.placement())

# The installed onnx and protobuf work too, and so does the interface that needs no JSPI.
import onnx, onnxide
from pyodide.http import pyfetch

async with await onnxide.load(onnx.load_from_string(await (await pyfetch("model.onnx")).bytes())) as again:
    assert ((await again.run({"x": feed}))["y"] == y).all()
y.ravel().tolist()`;

export async function installAndRun() {
  const { wheel, index } = await (await fetch("./links.json")).json();
  const lockFileURL = new URL("./packages/pyodide-lock.json", import.meta.url).href;
  const pyodide = await loadPyodide({ lockFileURL });
  await pyodide.loadPackage("micropip");
  await pyodide.runPythonAsync(`
import micropip
await micropip.install("${wheel}", index_urls="${index}")`);
  return (await pyodide.runPythonAsync(script)).toJs();
}
