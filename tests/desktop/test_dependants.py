"""Libraries that import onnxruntime themselves give the same answers on onnxide, unchanged."""

import json
import os

import pytest

from onnxide_build.environments import packages

pytestmark = pytest.mark.slow

SWITCH = "import onnxide.compat; onnxide.compat.install()\n"
EPILOGUE = """
import json, sys
print(json.dumps([sys.modules["onnxruntime"].__name__, found]))
"""

MAGIKA = """
import inspect, json
from magika import Magika

magika = Magika()
texts = [inspect.getsource(json), json.dumps({f"key {i}": [i, None] for i in range(99)}, indent=1)]
results = [magika.identify_bytes(text.encode()) for text in texts]
found = {str(result.output.label): float(result.score) for result in results}
"""

RAPIDOCR = """
import cv2, numpy as np, pathlib, rapidocr

picture = np.full((96, 320, 3), 255, np.uint8)
cv2.putText(picture, "Hello World", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3)
# The wheel's own models, by their paths, so that nothing is downloaded.
models = pathlib.Path(rapidocr.__file__).with_name("models")
parts = ("Det", "Cls", "Rec")
params = {f"{x}.model_path": str(next(models.glob(f"*_{x.lower()}_*.onnx"))) for x in parts}
result = rapidocr.RapidOCR(params=params | {"Det.limit_side_len": 96})(picture)
found = dict(zip(result.txts, map(float, result.scores)))
"""


@pytest.mark.parametrize(
    ("program", "first"),
    [(MAGIKA, "python"), (RAPIDOCR, "Hello World")],
    ids=["magika", "rapidocr"],
)
def test_it_answers_as_on_onnxruntime(python, ready, program, first):
    libraries = packages("magika==1.0.3", "rapidocr==3.10.0")
    env = ready | {"PYTHONPATH": f"{ready['PYTHONPATH']}{os.pathsep}{libraries}"}
    seen = {}
    for start in ("", SWITCH):
        done = python(env, start + program + EPILOGUE)
        assert done.returncode == 0, done.stderr
        seen.update([json.loads(done.stdout.splitlines()[-1])])
    assert next(iter(seen["onnxruntime"])) == first
    assert seen["onnxide.compat"] == pytest.approx(seen["onnxruntime"], abs=1e-3)
