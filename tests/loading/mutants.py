"""Seeded damage to the structure, values and bytes of onnx's node cases, and of ours."""

import random
from contextlib import suppress
from functools import cache

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from tests.conformance import cases
from tests.faults import exports, forms, irregular
from tests.faults.cases import CASES
from tests.operators import microsoft_cases

HOSTILE = 'pwned*/ }\n@compute fn x() {} {{ 7 * 7 }} {% raw %} <img src=x onerror="y"> \\ \0'
_INTEGERS = [0, 1, -1, 2, -2, 3, 7, -9, 100, 2**31, -(2**31), 2**32 + 1, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.5, 1e30, -1e30, 1e-40, float("inf"), float("nan")]
_TYPES = ["float32", "float16", "float64", "int64", "int32", "uint8", "int8", "uint64", "bool"]
_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


def mutant(seed):
    """A description, the bytes of a model, and feeds for it."""
    chance = random.Random(seed)
    name, model, feeds = (_vendor_case if seed % 4 == 3 else _node_case)(chance, seed)
    applied = chance.choices(list(_WEIGHTS), _WEIGHTS.values(), k=chance.choice([1, 1, 2, 3]))
    for mutation in applied:
        with suppress(_NothingToChange):
            mutation(chance, model, feeds)
    content = bytearray(model.SerializeToString())
    steps = [mutation.__name__.strip("_") for mutation in applied]
    if chance.random() < 0.1:
        steps.append("bytes")
        at = chance.randrange(len(content))
        content[at : at + chance.choice([0, 1, 1, 1, 8, 999])] = chance.randbytes(1)
    return f"{name}: {', '.join(steps)}", bytes(content), feeds


def _node_case(chance, seed):
    # The expanded cases are long, and would be a third of all.
    name = chance.choice([n for n in cases.index() if "expanded" not in n or seed % 20 == 0])
    case = cases.load(name)
    return name, onnx.load_from_string(case.model), dict(case.runs[0][0])


@cache
def _vendor_cases():
    """All their operands are fed, so that each can be damaged."""
    modules = {module.__name__ for module in (exports, forms, irregular)}
    made = {name: make() for name, make in CASES.items() if make.__module__ in modules}
    for name, (item, feeds, constants) in microsoft_cases.CASES.items():
        made[name] = microsoft_cases.built(item, feeds, constants), feeds
    found = []
    for name, (model, feeds) in made.items():
        if model.ByteSize() < 20_000 and any(node.domain for node in model.graph.node):
            weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
            model.graph.input.extend(
                helper.make_tensor_value_info(each.name, each.data_type, each.dims)
                for each in model.graph.initializer
            )
            del model.graph.initializer[:]
            found.append((name, model.SerializeToString(), feeds | weights))
    return found


def _vendor_case(chance, _):
    name, content, feeds = chance.choice(_vendor_cases())
    return name, onnx.load_from_string(content), dict(feeds)


class _NothingToChange(Exception):
    pass


def _pick(chance, items):
    if not len(items):
        raise _NothingToChange
    return items[chance.randrange(len(items))]


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _node(chance, model):
    return _pick(chance, [node for graph in _graphs(model.graph) for node in graph.node])


def _feed(chance, feeds, kinds="biuf"):
    arrays = [name for name, feed in feeds.items() if isinstance(feed, np.ndarray)]
    return _pick(chance, [name for name in arrays if feeds[name].dtype.kind in kinds])


def _replace_feed(chance, model, feeds, name, array):
    """Keep the declaration true, so that the damage gets past the check of the feeds."""
    info = next(info for info in model.graph.input if info.name == name)
    if chance.random() < 0.4:
        model.graph.input.remove(info)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
        del feeds[name]
        return
    shape = array.shape if chance.random() < 0.5 else [None] * array.ndim
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    info.CopyFrom(helper.make_tensor_value_info(name, code, shape))
    feeds[name] = array


def _attribute_value(chance, model, feeds):
    node = _node(chance, model)
    schema = onnx.defs.get_schema(node.op_type) if onnx.defs.has(node.op_type) else None
    declared = {name: int(item.type) for name, item in schema.attributes.items()} if schema else {}
    name = _pick(chance, sorted({*declared, *(attribute.name for attribute in node.attribute)}))
    old = next((attribute for attribute in node.attribute if attribute.name == name), None)
    kind = old.type if old else declared[name]
    if chance.random() < 0.15:
        kind = chance.randrange(1, 9)
    new = AttributeProto(name=name, type=kind)
    if kind == AttributeProto.INT:
        new.i = chance.choice(_INTEGERS)
    elif kind == AttributeProto.FLOAT:
        new.f = chance.choice(_FLOATS)
    elif kind == AttributeProto.STRING:
        new.s = chance.choice([HOSTILE, "", "SAME_UPPER", "none", "ij,jk->"]).encode()
    elif kind == AttributeProto.INTS:
        new.ints.extend(old.ints if old and chance.random() < 0.7 else [1] * chance.randrange(5))
        if new.ints:
            new.ints[chance.randrange(len(new.ints))] = chance.choice(_INTEGERS)
    elif kind == AttributeProto.FLOATS:
        new.floats.extend(chance.choices(_FLOATS, k=chance.randrange(4)))
    elif kind == AttributeProto.STRINGS:
        new.strings.extend([HOSTILE.encode()] * chance.randrange(4))
    if old:
        node.attribute.remove(old)
    node.attribute.append(new)


def _drop_attribute(chance, model, feeds):
    node = _node(chance, model)
    node.attribute.remove(_pick(chance, node.attribute))


def _rewire(chance, model, feeds):
    node = _node(chance, model)
    names = chance.choice([node.input, node.input, node.output])
    values = [*feeds, *(name for other in model.graph.node for name in other.output), ""]
    position = chance.randrange(len(names) + 1)
    names[position : position + chance.randrange(2)] = chance.choices(values, k=chance.randrange(2))


def _operator(chance, model, feeds):
    node = _node(chance, model)
    node.op_type = chance.choice(_OPERATORS)
    if chance.random() < 0.7:
        del node.attribute[:]


def _opset(chance, model, feeds):
    _pick(chance, model.opset_import).version = chance.randrange(-1, 32)


def _element_type(chance, model, feeds):
    name = _feed(chance, feeds)
    with np.errstate(all="ignore"):
        _replace_feed(chance, model, feeds, name, feeds[name].astype(chance.choice(_TYPES)))


def _shape(chance, model, feeds):
    name = _feed(chance, feeds)
    shape = list(feeds[name].shape)
    axis = chance.randrange(len(shape) + 1)
    shape[axis : axis + chance.randrange(2)] = chance.choices([0, 1, 2, 5], k=chance.randrange(2))
    _replace_feed(chance, model, feeds, name, np.resize(feeds[name], shape))


def _value(chance, model, feeds):
    name = _feed(chance, feeds, chance.choice(["iu", "iu", "f"]))
    array = feeds[name].copy()
    value = np.array(chance.choice(_FLOATS if array.dtype.kind == "f" else _INTEGERS))
    with np.errstate(all="ignore"):
        array.flat[_pick(chance, range(array.size))] = value.astype(array.dtype)
    _replace_feed(chance, model, feeds, name, array)


def _names(chance, model, feeds):
    def renamed(name):
        return name and f"{name}{HOSTILE}"

    for graph in _graphs(model.graph):
        for item in (*graph.input, *graph.output, *graph.initializer, *graph.node):
            item.name = renamed(item.name) or HOSTILE
        for node in graph.node:
            node.input[:] = list(map(renamed, node.input))
            node.output[:] = list(map(renamed, node.output))
    for name in list(feeds):
        feeds[renamed(name)] = feeds.pop(name)


_WEIGHTS = {
    _attribute_value: 6,
    _drop_attribute: 1,
    _rewire: 2,
    _operator: 2,
    _opset: 1,
    _element_type: 2,
    _shape: 4,
    _value: 4,
    _names: 1,
}
