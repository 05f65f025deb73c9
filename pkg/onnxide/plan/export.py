"""Write a plan from a model on disk, with no GPU and no browser."""

from __future__ import annotations

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.support import check_operators
from onnxide.dtypes import Array, DType
from onnxide.errors import InputError, LoadError
from onnxide.ir.context import Options
from onnxide.onnx_io import diagnose, external, ir, messages, order, read, repeats, tensors
from onnxide.onnx_io.feeds import clean
from onnxide.plan import examples
from onnxide.plan.dry_run import Example, from_array
from onnxide.plan.file import Digests, compile_plan, replacing, starting_examples


def export(
    source: Path,
    target: Path,
    options: Options,
    *,
    sizes: Sequence[Mapping[str, int]] = (),
    feeds: Sequence[Mapping[str, Array]] = (),
    keep: Sequence[str] = (),
) -> None:
    """`sizes` and `feeds` are runs that the plan must cover. `keep` has patterns of outputs."""
    model, weights = read_file(source)
    graph = model.graph
    outputs = [info.name for info in graph.outputs]
    kept = []
    for pattern in keep:
        matches = [name for name in outputs if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(f"no output matches {pattern!r}; the outputs are {outputs}")
        kept += matches
    wanted = [fed_example(graph, kept, each) for each in feeds]
    if sizes:
        base = wanted[0] if wanted else next(starting_examples(graph, kept))
        wanted += [_sized(base, graph, each) for each in sizes]
    plan = compile_plan(model, options, wanted, kept)
    contents = [weights[x.id] if isinstance(x, ir.WeightInfo) else x.data for x in plan.constants]
    digests = Digests()
    for content in contents:
        digests.add(content)
    with replacing(target) as file:
        file.writelines([plan.head(digests), *contents])


def read_file(path: Path) -> tuple[ir.Model, dict[int, memoryview]]:
    """The model, and the bytes of its weights, which stay mapped rather than read."""
    data = _mapped(path, str(path))
    diagnose.check_model_head(str(path), data[: diagnose.HEAD_BYTES])
    weights: dict[int, memoryview] = {}
    # Every embedded weight takes more than a byte of the file, so the two kinds of id never meet.
    outside = external.ExternalData(first_id=len(data))

    def resolve(
        tensor: messages.Tensor, dtype: DType, shape: tuple[int, ...], what: str
    ) -> ir.Constant | None:
        if tensor.data_location:
            return outside.resolve(tensor, dtype, shape, what)
        if tensors.stored_bytes(dtype, shape) <= external.HOST_BYTES or not tensors.streams(dtype):
            return None
        raw = tensor.raw_data
        if raw is None:
            raw = dtypes.pack(tensors.to_array(tensor, dtype, shape, what)).data
        tensors.check_length(what, dtype, shape, len(raw))
        weights[len(weights)] = raw
        return ir.WeightInfo(len(weights) - 1, dtype, shape)

    twice: list[repeats.Repeat] = []
    model = read.read_model(diagnose.decode_model(str(path), data), resolve, twice)
    check_operators(list(order.all_nodes(model.graph)))
    for location, parts in outside.files.items():
        file = external.beside(path, location)
        name = f"the data file {file}"
        content = _mapped(file, name)
        diagnose.check_data_head(name, content[: diagnose.HEAD_BYTES])
        needed = max(part.offset + part.length for part in parts)
        if len(content) < needed:
            raise LoadError(
                f"{name} is truncated, or belongs to another model: it is too short, "
                f"with {len(content):,} bytes of the {needed:,} that are needed"
            )
        for part in parts:
            view = memoryview(content)[part.offset : part.offset + part.length]
            if isinstance(part.value, ir.WeightInfo):
                weights[part.value.id] = view
            else:
                part.fill(np.frombuffer(bytearray(view), np.uint8))
    repeats.compare(twice, weights)
    return model, weights


def _mapped(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            empty = not path.stat().st_size
            return b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except FileNotFoundError:
        raise LoadError(f"{name} was not found") from None
    except OSError as error:
        raise LoadError(f"could not read {name}: {error.strerror}") from None


def fed_example(graph: ir.Graph, kept: Sequence[str], feeds: Mapping[str, Array]) -> Example:
    whole = examples.whole_model(graph, kept)
    inputs = [info for info in graph.inputs if info.name in feeds]
    if len(inputs) < len(feeds) or not feeds.keys() >= set(whole.program[0]):
        raise InputError(f"the example has {list(feeds)}; the inputs are {list(whole.program[0])}")
    arrivals = [from_array(clean(info, info.name, feeds[info.name])) for info in inputs]
    program = (tuple(info.name for info in inputs), *whole.program[1:])
    return replace(whole, program=program, arrivals=arrivals)


def _sized(base: Example, graph: ir.Graph, sizes: Mapping[str, int]) -> Example:
    free = examples.free_sizes(base, graph)
    for name in sizes.keys() - free.keys():
        raise InputError(f"the model has no free dimension {name!r}; it has {list(free)}")
    return examples.resized(base, graph, sizes)
