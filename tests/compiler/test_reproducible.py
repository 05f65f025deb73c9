"""The same model, options and target give the same plan, whatever the process did before."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from onnxide.compiler.compiler import Compiler
from onnxide.errors import Error, ModelError
from onnxide.ir.context import Options
from onnxide.ir.symbolic import real, symbol
from onnxide.plan.export import export, read_file
from tests.loading.plans import branching, encoder
from tests.models import tiny
from tests.rig.models import make_model, node, random_array


def digest(path):
    with tempfile.TemporaryDirectory() as folder:
        try:
            export(Path(path), Path(folder, "plan"), Options())
        except Error as error:
            return type(error).__name__
        return hashlib.sha256(Path(folder, "plan").read_bytes()).hexdigest()


def check(folder, models):
    """Another process, with other hashes and addresses, exports them in the opposite order."""
    paths = [folder / f"{i}.onnx" for i in range(len(models))]
    for path, model in zip(paths, models):
        path.write_bytes(model.SerializeToString())
    other = subprocess.run(
        [sys.executable, "-m", __name__, *paths[::-1]],
        env=os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    digests = [digest(path) for path in paths]
    assert dict(enumerate(digests)) == dict(enumerate(other.stdout.split()[::-1]))
    return digests


def test_plans_do_not_depend_on_the_process(tmp_path):
    models = [encoder(), branching(), tiny.bert(), tiny.llama(), tiny.mobilenet(), encoder()]
    digests = check(tmp_path, models)
    assert digests[0] == digests[-1]
    assert len(set(digests)) == len(models) - 1


@pytest.mark.slow
def test_nor_do_those_of_random_graphs(tmp_path):
    from tests.properties.graphs import sample

    models = [tiny.llama_4bit(), tiny.switching_decoder(), tiny.vit(), tiny.resnet(dynamo=True)]
    check(tmp_path, models + [sample(seed, 1 << 15).model for seed in range(120)])


def test_a_trace_that_fails_leaves_no_mark(tmp_path):
    feeds = {"a": random_array((2, 3)), "b": random_array((2, 3))}
    nodes = [node("Mul", "a scale", "scaled"), node("Add", "scaled b")]
    model = make_model(nodes, feeds, {"scale": random_array(3)}, free=True)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    def trace(compiler, rows):
        arrivals = [{"type": "float32", "dims": [n, 3]} for n in (2, rows)]
        request = {"feeds": ["a", "b"], "outputs": ["y"], "keep": [], "arrivals": arrivals}
        return compiler.trace(request)[0]

    fresh, used = (Compiler(read_file(tmp_path / "model.onnx")[0], Options()) for _ in "12")
    with pytest.raises(ModelError):
        trace(used, 5)
    assert trace(used, 2) == trace(fresh, 2)


def test_equal_numbers_of_other_kinds_are_other_expressions():
    made = [real("quotient", symbol(1), zero) for zero in (0.0, -0.0, 0)]
    assert [repr(expr.args[1]) for expr in made] == ["0.0", "-0.0", "0"]


if __name__ == "__main__":
    print(*map(digest, sys.argv[1:]))
