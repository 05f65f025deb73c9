"""A shader variable's declared type is checked against the type of its tensor."""

import numpy as np
import pytest

import onnxide
from onnxide import dtypes
from onnxide.codegen.variables import variable_type
from tests.rig.models import make_model, node

ATOMIC = {("int32", 1): "i32", ("uint32", 1): "u32"}
ATOMIC |= {("float32", 4): "vec4<f32>", ("float16", 4): "vec4<f32>"}


def test_only_four_types_can_be_atomic():
    for name, dtype in dtypes.BY_NAME.items():
        for lanes in (1, 2, 4):
            if (name, lanes) in ATOMIC:
                assert variable_type(dtype, lanes, atomic=True) == ATOMIC[name, lanes]
                continue
            spelled = name if lanes == 1 else f"{name}x{lanes}"
            with pytest.raises(onnxide.Error, match=f"atomic .* cannot be {spelled}: only int32"):
                variable_type(dtype, lanes, atomic=True)


@pytest.mark.parametrize(
    ("name", "lanes"), [("string", 1), ("complex64", 1), ("int64", 4), ("float32", 3)]
)
def test_types_that_no_variable_can_have(name, lanes):
    with pytest.raises(onnxide.Error, match=f"a shader variable cannot be {name}"):
        variable_type(dtypes.BY_NAME[name], lanes)


async def run_with_atomic_negation(model, feeds):
    """Runs a model whose Neg is, for the moment, a kernel that declares its output atomic."""
    from onnxide.codegen.dispatch import Output, each, launch
    from onnxide.ops import registry

    def atomic_neg(x):
        y = Output(x.shape, x.dtype, fuse=False)
        target = y.target((x.size,), atomic=True)
        return launch(y, each("base/store.wgsl", x.size, x=x, y=target, stored=x.dtype))

    (operator,) = registry.operators()["", "Neg"]
    usual, operator.function = operator.function, atomic_neg
    try:
        async with await onnxide.load(model, cpu_fallback=False) as session:
            return await session.run(feeds)
    finally:
        operator.function = usual


def test_an_ordinary_run_checks_its_kernels(gpu):
    feeds = {"x": np.ones(5, np.float32)}
    with pytest.raises(onnxide.Error, match="atomic shader variable cannot be float32:"):
        gpu.call(run_with_atomic_negation, make_model(node("Neg", "x"), feeds), feeds)
