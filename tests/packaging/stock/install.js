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

async with await onnxide.load(onnx.load_from_string(content)) as again:
    assert ((await again.run({"x": feed}))["y"] == y).all()
y.ravel().tolist()`;

// What comes after this lies past 2 GiB, where this Pyodide's own conversions go wrong.
const ballast = `
import numpy as np
held = []
for size in (1 << 26, 1 << 22, 1 << 18, 1 << 14, 1 << 10):
    while (block := np.empty(size, np.uint8)).ctypes.data < 2200 << 20:
        held.append(block)
for size in range(512, 0, -8):
    while id(block := bytes(size)) < 2200 << 20:
        held.append(block)`;

export async function installAndRun({ crowded = false } = {}) {
  const { wheel, index } = await (await fetch("./links.json")).json();
  const lockFileURL = new URL("./packages/pyodide-lock.json", import.meta.url).href;
  const pyodide = await loadPyodide({ lockFileURL });
  await pyodide.loadPackage("micropip");
  await pyodide.runPythonAsync(`
import micropip
await micropip.install("${wheel}", index_urls="${index}")
from pyodide.http import pyfetch
content = await (await pyfetch("model.onnx")).bytes()`);
  if (crowded) pyodide.runPython(ballast);
  return (await pyodide.runPythonAsync(script)).toJs();
}
