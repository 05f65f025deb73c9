"""New shapes at the same rank and type create no pipeline."""

import itertools

import numpy as np
import onnx
import pytest

from onnxide.ops.registry import operators
from tests.movement.helpers import expected, i64, observe
from tests.rig.models import assert_close, make_model, node, random_array

SHAPES = [(2, 3, 5), (4, 7, 8), (6, 6, 6), (3, 2, 33)]


def x(*shape, dtype="float32"):
    return {"x": random_array(shape, dtype)}


def places(*shape):
    return np.random.default_rng(0).integers(-2, 2, shape)


# For each operator, from three sizes: its data, its parameters and its attributes.
MOVEMENT = {
    "Identity": lambda a, b, c: (x(a, b, c), {}, {}),
    "Reshape": lambda a, b, c: (x(a, b, c), {"shape": i64(c, -1)}, {}),
    "Flatten": lambda a, b, c: (x(a, b, c), {}, {}),
    "Squeeze": lambda a, b, c: (x(a, 1, c), {"axes": i64(1)}, {}),
    "Unsqueeze": lambda a, b, c: (x(a, b, c), {"axes": i64(1)}, {}),
    "Transpose": lambda a, b, c: (x(a, b, c), {}, {"perm": [2, 1, 0]}),
    "DepthToSpace": lambda a, b, c: (x(2, 4 * a, b, c), {}, {"blocksize": 2}),
    "SpaceToDepth": lambda a, b, c: (x(2, a, 2 * b, 2 * c), {}, {"blocksize": 2}),
    "Slice": lambda a, b, c: (x(a, b, c), {"s": i64(1), "e": i64(c - 1), "axes": i64(2)}, {}),
    "Concat": lambda a, b, c: (x(a, b, c) | {"z": random_array((a, c, c))}, {}, {"axis": 1}),
    "Split": lambda a, b, c: (x(a, b + c), {"split": i64(b, c)}, {"axis": 1, "outputs": "y z"}),
    "Expand": lambda a, b, c: (x(a, 1, c), {"shape": i64(a, b, c)}, {}),
    "Tile": lambda a, b, c: (x(a, b, c), {"repeats": i64(b - 1, a - 1, 1 + c % 2)}, {}),
    "Pad": lambda a, b, c: (x(a, b, c), {"pads": i64(a, 0, c % 2, -1, b, 2)}, {}),
    "CenterCropPad": lambda a, b, c: (x(a, b, c), {"shape": i64(c, a, b)}, {}),
    "Trilu": lambda a, b, c: (x(a, b, c), {"k": np.array(a - 3)}, {}),
    "ReverseSequence": lambda a, b, c: (x(a, b, c) | {"n": abs(places(b))}, {}, {}),
    "ConstantOfShape": lambda a, b, c: ({}, {"shape": i64(a, b, 50 * c)}, {}),
    "EyeLike": lambda a, b, c: (x(a + 70, c + 80), {}, {"k": 1}),
    "Range": lambda a, b, c: ({}, {"a": np.array(a), "b": np.array(900 * b), "c": np.array(c)}, {}),
    "OneHot": lambda a, b, c: (
        {"i": places(a, b)},
        {"n": np.array(c), "v": np.float32([0, 1])},
        {},
    ),
    "Gather": lambda a, b, c: (x(a, b, c) | {"i": places(c, a)}, {}, {"axis": 1}),
    "GatherElements": lambda a, b, c: (x(a, b, c) | {"i": places(a, c, c)}, {}, {"axis": 1}),
    "GatherND": lambda a, b, c: (x(a, b, c) | {"i": places(c, 2)}, {}, {}),
    "Scatter": lambda a, b, c: (x(a, b) | {"i": places(c, b), "u": random_array((c, b))}, {}, {}),
    "ScatterElements": lambda *sizes: (*MOVEMENT["Scatter"](*sizes)[:2], {"reduction": "add"}),
    "ScatterND": lambda a, b, c: (x(a, b) | {"i": places(c, 1), "u": random_array((c, b))}, {}, {}),
    "TensorScatter": lambda a, b, c: (
        x(a, b + 2, c) | {"u": random_array((a, b, c)), "i": abs(places(a))},
        {},
        {},
    ),
    "CumSum": lambda a, b, c: (x(a, b, c), {"axis": np.array(1)}, {}),
    "CumProd": lambda a, b, c: (x(a, b, c), {"axis": np.array(2)}, {}),
    "LogCumSumExp": lambda a, b, c: (x(a, b, c), {}, {}),
}
OPSETS = {"Scatter": 10}
SPECIAL = {
    "Where": lambda *shape: (x(*shape, dtype="bool") | like(shape, "float32", "a b"), {}, {}),
    "Cast": lambda *shape: (x(*shape), {}, {"to": onnx.TensorProto.FLOAT16}),
    "BitCast": lambda *shape: (x(*shape), {}, {"to": onnx.TensorProto.INT32}),
    "BitShift": lambda *shape: (
        like(shape, "uint32", "a"),
        {"b": np.uint32(3)},
        {"direction": "LEFT"},
    ),
    "Mod": lambda *shape: (like(shape, "int32", "a b"), {}, {}),
}


def like(shape, dtype, names):
    values = {name: random_array(shape, dtype, seed) for seed, name in enumerate(names.split())}
    return {name: abs(v) if dtype == "float32" else v for name, v in values.items()}


def element_wise(name):
    """A use that the schema allows: float32 if it takes that, and as few inputs as it needs."""
    schema = onnx.defs.get_schema(name)
    allowed = schema.inputs[0].types
    dtype = "float32" if "tensor(float)" in allowed else "bool" if len(allowed) == 1 else "int32"
    names = "a b" if schema.min_input == 2 or schema.max_input > 3 else "a"
    return lambda *shape: (like(shape, dtype, names), {}, {})


def defined_in(*modules):
    return sorted(
        name
        for (domain, name), versions in operators().items()
        if not domain and versions[0].function.__module__.rpartition(".")[2] in modules
    )


USES = MOVEMENT | {
    name: SPECIAL.get(name) or element_wise(name)
    for name in defined_in("elementwise", "activation", "cast")
}


def test_no_movement_operator_is_left_out():
    moving = defined_in("shape", "movement", "generators", "indexing", "cumulative")
    other_names = {"DynamicSlice", "MemcpyFromHost", "MemcpyToHost"}  # Of Slice and Identity.
    assert set(moving) - set(MOVEMENT) == {"Shape", "Size"} | other_names


@pytest.mark.parametrize("name", USES)
def test_new_shapes_create_no_pipeline(gpu, name):
    """First in one session with free dimensions, then in separate fixed-shape models."""
    opset = OPSETS.get(name, max(onnx.defs.get_schema(name).since_version, 23))
    fixed, runs = [], []
    for shape in SHAPES:
        data, parameters, attributes = USES[name](*shape)
        made = node(name, [*data, *parameters], **attributes)
        fixed.append((make_model(made, data, parameters, opset=opset), [data]))
        runs.append(data | parameters)
    free = {key: [f"{key}{axis}" for axis in range(data[key].ndim)] for key in data}
    reports = gpu.call(observe, [(make_model(made, runs[0], free=free, opset=opset), runs), *fixed])
    wanted = [expected(model, feeds) for model, (feeds,) in fixed]
    for form in (reports[: len(SHAPES)], reports[len(SHAPES) :]):
        assert [report["pipelines"] for report in form[1:]] == [0] * (len(SHAPES) - 1)
        for report, outputs in zip(form, wanted):
            assert_close(report["outputs"], outputs)


def test_tile_takes_new_repeats_with_no_new_trace(gpu):
    runs = [x(2, 3) | {"repeats": i64(*pair)} for pair in ((2, 2), (1, 1), (0, 3), (5, 1))]
    runs.append(x(1, 1) | {"repeats": i64(1, 7)})
    model = make_model(node("Tile", "x repeats"), runs[0], free={"x": ["a", "b"]})
    reports = gpu.call(observe, [(model, runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"]["y"], np.tile(feeds["x"], feeds["repeats"]))
    assert not any(report["pipelines"] or report["traces"] for report in reports[1:])


@pytest.mark.parametrize("free", [True, None], ids=["one session", "fixed shapes"])
def test_where_never_picks_the_shader_of_another_broadcast_pattern(gpu, free):
    patterns = list(itertools.product([(3, 3), (3, 1), (1, 3)], repeat=3))
    patterns += [((1, 1), (3, 1), (1, 3)), ((3, 3), (1, 1), (1, 1)), ((3, 1), (1, 1), (3, 1))]
    runs = [
        {"c": np.resize([True, False], c), "a": random_array(a, seed=1), "b": random_array(b)}
        for c, a, b in patterns
    ]
    where = node("Where", "c a b")
    jobs = [(make_model(where, feeds), [feeds]) for feeds in runs]
    reports = gpu.call(observe, [(make_model(where, runs[0], free=True), runs)] if free else jobs)
    for report, feeds in zip(reports, runs, strict=True):
        assert_close(report["outputs"]["y"], np.where(*feeds.values()))
