"""Small models for tests, the oracle that runs them, and the comparison of results."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23

# Relative and absolute tolerance. Integers, bools, strings and the narrow floats are exact.
TOLERANCES = {
    "float64": (1e-9, 1e-12),
    "float32": (1e-4, 1e-5),
    "float16": (2e-3, 1e-3),
    "bfloat16": (2**-7, 1e-2),
}


def node(op, inputs, outputs="y", **attributes):
    """`helper.make_node`, with names as a list or as one string: `node("Add", "a b", "y")`."""
    inputs, outputs = (v.split() if isinstance(v, str) else v for v in (inputs, outputs))
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = numpy_helper.from_array(value)
    return helper.make_node(op, inputs, outputs, **attributes)


def make_model(nodes, feeds, constants=None, *, outputs=None, free=None, opset=OPSET):
    """A model of `nodes`, with an input like each of `feeds` and `constants` as initializers.

    `outputs` are names, by default every value that no node reads. `free` is True to leave every
    input dimension free, or gives inputs their declared shapes: `{"x": ["batch", 3]}`.
    """
    nodes = [nodes] if isinstance(nodes, onnx.NodeProto) else list(nodes)
    if outputs is None:
        read = {name for item in nodes for name in item.input}
        outputs = [name for item in nodes for name in item.output if name and name not in read]
    inputs = []
    for name, value in feeds.items():
        value = np.asarray(value)
        if free is True:
            shape = [f"{name}_{axis}" for axis in range(value.ndim)]
        else:
            shape = (free or {}).get(name, value.shape)
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        inputs.append(helper.make_tensor_value_info(name, code, shape))
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    imports = [helper.make_opsetid("", opset)]
    ir_version = max(helper.find_min_ir_version_for(imports), 8)
    for domain in sorted({item.domain for item in nodes} - {""}):
        imports.append(helper.make_opsetid(domain, 3 if domain == "ai.onnx.ml" else 1))
    model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    # Real models declare their outputs. Shapes stay out, as they may be wrong on purpose.
    try:
        inferred = onnx.shape_inference.infer_shapes(model).graph.output
    except onnx.shape_inference.InferenceError:
        return model
    for output, known in zip(model.graph.output, inferred):
        if known.type.tensor_type.elem_type:
            output.type.tensor_type.elem_type = known.type.tensor_type.elem_type
    return model


def oracle(model, feeds, outputs=None):
    """What onnxruntime's CPU provider gives for a ModelProto, bytes or a path, by name."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = list(outputs or (output.name for output in session.get_outputs()))
    feeds = {name: np.asarray(v) if isinstance(v, np.generic) else v for name, v in feeds.items()}
    return dict(zip(names, session.run(names, feeds)))


def reference(model, feeds):
    """What `onnx.reference` gives, for the types and operators that onnxruntime lacks."""
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds)))


def assert_close(actual, expected, *, rtol=None, atol=None, name="output"):
    """Compare arrays, or dicts or lists of them: type, shape and values. NaN equals NaN.

    `rtol` and `atol` replace the type's tolerances, and never apply to integers.
    """
    __tracebackhide__ = True
    if isinstance(expected, dict | list):
        keys = list(expected) if isinstance(expected, dict) else list(range(len(expected)))
        found = list(actual) if isinstance(actual, dict) else list(range(len(actual)))
        assert found == keys, f"{name} has {found}, expected {keys}"
        for key in keys:
            assert_close(actual[key], expected[key], rtol=rtol, atol=atol, name=f"{name}[{key!r}]")
        return
    if expected is None:
        assert actual is None, f"{name} should be absent"
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{name} is {actual.dtype}, expected {expected.dtype}"
    assert actual.shape == expected.shape, f"{name} is {actual.shape}, expected {expected.shape}"
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    relative, absolute = TOLERANCES.get(expected.dtype.name, (0, 0))
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns.
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    rtol, atol = relative if rtol is None else rtol, absolute if atol is None else atol
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=name)


def check(gpu, nodes, feeds, constants=None, *, free=None, opset=OPSET, **options):
    """Build a model, run it on the GPU and hold it to the oracle. Returns the GPU's outputs.

    `rtol` and `atol` go to `assert_close`, other options to `gpu.run`.
    """
    __tracebackhide__ = True
    tolerances = {name: options.pop(name, None) for name in ("rtol", "atol")}
    outputs = options.pop("outputs", None)
    model = make_model(nodes, feeds, constants, outputs=outputs, free=free, opset=opset)
    actual = gpu.run(model, feeds, **options)
    assert_close(actual, oracle(model, feeds), **tolerances)
    return actual


def random_array(shape, dtype=np.float32, seed=0):
    """Seeded values: normal for floats, the whole range for integers."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(generator.standard_normal(shape)).astype(dtype)
