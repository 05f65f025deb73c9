"""A machine with no GPU runs the cases on other kernels. Those for GPUs must at least render."""

import numpy as np
import pytest

from onnxide.compiler.compiler import Compiler
from onnxide.errors import Error
from onnxide.ir.context import Options
from onnxide.ir.target import Target
from onnxide.ir.tuning import TUNINGS
from onnxide.plan.dry_run import Example, Rehearsal, from_array
from onnxide.plan.export import read_file
from tests.conformance import cases
from tests.conformance.lists import KNOWN_FAILURES, MAY_FALL_BACK


def shaders_of(case, path, options):
    path.write_bytes(case.model)
    model, _ = read_file(path)
    feeds, _ = case.runs[0]
    rehearsal = Rehearsal(Compiler(model, options))
    program = (tuple(feeds), tuple(info.name for info in model.graph.outputs), ())
    rehearsal.cover(Example(program, [from_array(np.asarray(x)) for x in feeds.values()]))
    return [each["code"] for segment in rehearsal.segments for each in segment["shaders"].values()]


def test_every_plain_case_compiles_for_a_gpu(tmp_path):
    skipped = {*KNOWN_FAILURES, *MAY_FALL_BACK}
    names = [name for name, plain in cases.index().items() if plain and name not in skipped]
    staging = 0
    for name in names:
        case, path = cases.load(name), tmp_path / f"{name}.onnx"
        try:
            staging += any("var<workgroup>" in text for text in shaders_of(case, path, Options()))
        except Error as error:
            # A rehearsal guesses the values that a run reads back, and may guess wrongly.
            with pytest.raises(Error) as other:
                shaders_of(case, path, Options(Target(tuning=TUNINGS["software"])))
            assert str(other.value) == str(error), name
    assert staging > 500
