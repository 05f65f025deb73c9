"""A machine with no GPU runs the cases on other kernels. Those for GPUs must at least render."""

import pytest

from onnxide.errors import Error
from onnxide.ir.context import Options
from onnxide.ir.target import Target
from onnxide.ir.tuning import TUNINGS
from tests.shaders.record import plain_cases, rehearse


def test_every_plain_case_compiles_for_a_gpu():
    staging = 0
    for name, model, feeds in plain_cases():
        try:
            segments = rehearse(model, feeds, Options()).segments
        except Error as error:
            # A rehearsal guesses the values that a run reads back, and may guess wrongly.
            with pytest.raises(Error) as other:
                rehearse(model, feeds, Options(Target(tuning=TUNINGS["software"])))
            assert str(other.value) == str(error), name
        else:
            shaders = [each for segment in segments for each in segment["shaders"].values()]
            staging += any("var<workgroup>" in each["code"] for each in shaders)
    assert staging > 500
