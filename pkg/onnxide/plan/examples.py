"""What to trace a saved plan for: the runs that a session has seen, and sizes around them."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxide.errors import InputError
from onnxide.onnx_io import ir
from onnxide.plan.dry_run import Example, Json, flatten, program_of

# A free first axis is taken for a batch. The later pairs suit models that need a large image.
STARTING_SIZES = ((2, 16), (1, 16), (2, 224), (1, 224))
# Sizes of 1 broadcast, and equal sizes may be taken for one another, so each can need a trace.
_VARIATIONS = ((2, None), (1, None), (2, 1), (1, 1))


def from_visits(visits: Sequence[Json]) -> list[Example]:
    """One example for each path that a session's runs have taken outside loops and branches."""
    paths: dict[int, Example] = {}
    continued = set()
    for index, visit in enumerate(visits):
        if "parent" not in visit:
            paths[index] = Example(program_of(visit), visit["arrivals"])
        elif "loop" not in visit and (before := paths.get(visit["parent"])):
            read = [
                np.array(x["data"], np.uint8) for x in flatten(visit["arrivals"]) if x.get("data")
            ]
            paths[index] = replace(before, answers=[*before.answers, *read])
            continued.add(visit["parent"])
    return [example for index, example in paths.items() if index not in continued]


def whole_model(graph: ir.Graph, keep: Sequence[str] = ()) -> Example:
    """All outputs from the inputs that have no default. `resized` gives it its sizes."""
    inputs = [info for info in graph.inputs if info.name not in graph.constants]
    outputs = tuple(dict.fromkeys(info.name for info in graph.outputs))
    kept = tuple(name for name in outputs if name in keep)
    return Example((tuple(info.name for info in inputs), outputs, kept), [None] * len(inputs))


def declared(info: ir.ValueInfo, batch: int, other: int) -> Any:
    """A value for an input, with its free sizes filled in."""
    if info.dtype is None or info.shape is None:
        raise InputError(
            f"the model does not declare the type and rank of its input {info.name!r}: "
            "run the session before saving it, or export with --example"
        )
    free = [batch, *[other] * len(info.shape)]
    dims = [size if isinstance(size, int) else free[axis] for axis, size in enumerate(info.shape)]
    tensor = {"type": info.dtype.name, "dims": dims}
    return [tensor, dict(tensor)] if info.sequence else tensor


def free_sizes(example: Example, graph: ir.Graph) -> dict[str, tuple[int, int]]:
    """The first axis and value of each free dimension, by name."""
    found: dict[str, tuple[int, int]] = {}
    for tensor, names in _named_axes(example, graph):
        for axis, name in names.items():
            found.setdefault(name, (axis, tensor["dims"][axis]))
    return found


def resized(example: Example, graph: ir.Graph, sizes: Mapping[str, int]) -> Example:
    """`example` with these free dimensions changed. One called "past + new" follows its terms."""
    values = {name: size for name, (_, size) in free_sizes(example, graph).items()} | dict(sizes)
    for name in values.keys() - sizes.keys():
        terms = [term.strip() for term in name.split("+")]
        if len(terms) > 1 and all(term.isdecimal() or term in values for term in terms):
            values[name] = sum(int(term) if term.isdecimal() else values[term] for term in terms)
    changed = replace(example, arrivals=copy.deepcopy(example.arrivals))
    for tensor, names in _named_axes(changed, graph):
        for axis, name in names.items():
            if tensor["dims"][axis] != values[name]:
                tensor["dims"][axis] = values[name]
                tensor.pop("data", None)
    return changed


def variations(example: Example, graph: ir.Graph) -> Iterator[Example]:
    free = {name: pair for name, pair in free_sizes(example, graph).items() if "+" not in name}
    for batch, other in _VARIATIONS if free else ():
        sizes = {name: (other or size) if axis else batch for name, (axis, size) in free.items()}
        yield resized(example, graph, sizes)
    # Distinct multiples keep whatever a size had to divide by.
    inner = [(name, size) for name, (axis, size) in free.items() if axis]
    if len(inner) > 1:
        yield resized(example, graph, {name: n * i for i, (name, n) in enumerate(inner, 1)})


def fed_back(example: Example, results: Sequence[Any]) -> Example | None:
    """`example` as the next run has it, when kept outputs with a layout of their own are fed."""
    _, outputs, keep = example.program
    changed = replace(example, arrivals=copy.deepcopy(example.arrivals))
    inputs = [x for x in changed.arrivals if isinstance(x, dict) and not x.get("order")]
    before = len(inputs)
    for name, result in zip(outputs, results):
        if name not in keep or not isinstance(result, dict) or not result.get("order"):
            continue
        for index, tensor in enumerate(inputs):
            alike = tensor["type"] == result["type"] and len(tensor["dims"]) == len(result["dims"])
            # A cache differs from its next state along one axis.
            if alike and sum(a != b for a, b in zip(tensor["dims"], result["dims"])) <= 1:
                tensor["order"] = result["order"]
                inputs.pop(index).pop("data", None)
                break
    return changed if len(inputs) < before else None


def _named_axes(example: Example, graph: ir.Graph) -> Iterator[tuple[Json, dict[int, str]]]:
    shapes = {info.name: info.shape for info in graph.inputs}
    for name, value in zip(example.program[0], example.arrivals):
        shape = shapes[name]
        for tensor in flatten(value):
            if shape is not None and len(shape) == len(tensor["dims"]):
                free = {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
                yield tensor, {k: f"{name}[{k}]" if v == "?" else v for k, v in free.items()}
