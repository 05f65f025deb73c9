"""Compile a model ahead of time, and lay the result out as a file for web/plan to read."""

from __future__ import annotations

import gzip
import hashlib
import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

from onnxide.compiler.compiler import Compiler
from onnxide.compiler.generation.programs import is_generating
from onnxide.compiler.support import foresee_fallback
from onnxide.dtypes import Array
from onnxide.errors import REFUSALS, InputError, UnsupportedError
from onnxide.ir.context import Options
from onnxide.ir.target import DEFAULT_LIMITS
from onnxide.ir.tuning import TUNINGS
from onnxide.onnx_io import ir, tensors, write
from onnxide.plan import examples
from onnxide.plan.dry_run import Example, Json, Rehearsal
from onnxide.plan.generation import cover_generation

MAGIC = b"ONNXIDE\0"
VERSION = 2

Constant = Array | ir.WeightInfo

_MOST_SEGMENTS = 128
"""Past this many more than were asked for, no more sizes are tried unasked."""
_THREADS = "maxComputeInvocationsPerWorkgroup"
_COMPATIBILITY_THREADS = 128


class Digests:
    """Those of the data, block by block, so that a reader can check it as it streams."""

    BLOCK = 4 << 20

    def __init__(self) -> None:
        self._bytes = 0
        self._blocks: list[Any] = []

    def add(self, content: memoryview) -> None:
        while content.nbytes:
            if not self._bytes % self.BLOCK:
                self._blocks.append(hashlib.sha256())
            piece = content[: self.BLOCK - self._bytes % self.BLOCK]
            self._blocks[-1].update(piece)
            self._bytes += len(piece)
            content = content[len(piece) :]

    def described(self) -> Json:
        starts = [block.hexdigest()[:16] for block in self._blocks]
        return {"bytes": self._bytes, "block": self.BLOCK, "sha256": starts}


@dataclass(frozen=True)
class Plan:
    """The file is its `head`, then the bytes of each of `constants`."""

    description: Json
    constants: list[Constant]

    def head(self, digests: Digests) -> bytes:
        return file_head(self.description | {"digests": digests.described()})


def compile_plan(
    model: ir.Model,
    options: Options,
    wanted: Sequence[Example] = (),
    keep: Sequence[str] = (),
    *,
    visits: Sequence[Json] = (),
    any_adapter: bool = True,
) -> Plan:
    """A plan for `wanted` or a session's `visits`, or else the whole model, and other sizes."""
    # A plan has no CPU to fall back on, and timestamps are no part of it.
    features = options.target.features - {"timestamp-query"}
    device = replace(options.target, features=features)
    options = replace(options, cpu_constants=options.cpu_fallback or options.cpu_constants)
    options = replace(options, cpu_fallback=False, emulate_f16=True, target=device)
    rehearsal = _rehearsed(model, options, wanted, visits, keep)
    if not any_adapter:
        return _laid_out(model, rehearsal, None)
    # The adapter is unknown, and one without a GPU would take minutes over a GPU's kernels.
    # These kernels hardly use large workgroups, so they can serve compatibility mode too.
    limits = dict(device.limits)
    if limits[_THREADS] == DEFAULT_LIMITS[_THREADS]:
        limits[_THREADS] = _COMPATIBILITY_THREADS
    plain = replace(device, limit_items=tuple(limits.items()), tuning=TUNINGS["software"])
    software = replace(options, target=plain)
    return _laid_out(model, rehearsal, _rehearsed(model, software, wanted, visits, keep))


def _rehearsed(
    model: ir.Model,
    options: Options,
    wanted: Sequence[Example],
    visits: Sequence[Json],
    keep: Sequence[str],
) -> Rehearsal:
    rehearsal = Rehearsal(Compiler(model, options))
    try:
        rehearsal.retrace(visits)
        retraced = len(rehearsal.segments)
        covered = [(example, rehearsal.cover(example)) for example in wanted]
        for example in examples.from_visits(visits)[:_MOST_SEGMENTS]:
            try:
                covered.append((example, rehearsal.cover(example)))
            except UnsupportedError:
                raise
            except REFUSALS:  # The run failed too, or a guess in one of its loops was bad.
                pass
        if not rehearsal.segments:
            covered = _guessed(rehearsal, model.graph, keep)
    except UnsupportedError as error:
        reason = str(error)
        try:
            foresee_fallback(model, options)
        except UnsupportedError as every_node:
            reason = str(every_node)
        raise UnsupportedError(f"this model cannot be saved as a plan: {reason}") from None
    # The runs of a session all count as a user's first; of guessed paths, only the first does.
    eager = retraced or (len(rehearsal.segments) if wanted else rehearsal.first_path)

    cover_generation(rehearsal)
    for example, results in covered:
        if is_generating(example.program[1]):
            continue
        for base in filter(None, (example, examples.fed_back(example, results))):
            for varied in (base, *examples.variations(base, model.graph)):
                if len(rehearsal.segments) < eager + _MOST_SEGMENTS:
                    with suppress(*REFUSALS):  # The model does not take these sizes.
                        rehearsal.cover(varied)
    for segment in rehearsal.segments[eager:]:
        for step in segment["main"]["steps"]:
            if "shader" in step:
                step["lazy"] = True
    return rehearsal


def starting_examples(graph: ir.Graph, keep: Sequence[str]) -> Iterator[Example]:
    example = examples.whole_model(graph, keep)
    inputs = [info for info in graph.inputs if info.name in example.program[0]]
    colours = {str(x.shape[x.colour_axis]): 3 for x in inputs if x.shape and x.colour_axis}
    for batch, other in examples.STARTING_SIZES:
        arrivals = [examples.declared(info, batch, other) for info in inputs]
        sized = replace(example, arrivals=arrivals)
        yield examples.resized(sized, graph, {})
        if colours:
            yield examples.resized(sized, graph, colours)


def _guessed(
    rehearsal: Rehearsal, graph: ir.Graph, keep: Sequence[str]
) -> list[tuple[Example, list[Any]]]:
    """The first example that works, with its results. A decoder is of use even if none does."""
    failures = []
    for example in starting_examples(graph, keep):
        try:
            return [(example, rehearsal.cover(example))]
        except UnsupportedError:
            raise
        except REFUSALS as error:
            failures.append(error)
    if not keep and cover_generation(rehearsal):
        return []
    raise type(failures[0])(
        f"the model does not trace at guessed sizes ({failures[0]}): "
        "run the session before saving it, or export with --size or --example"
    )


def _laid_out(model: ir.Model, rehearsal: Rehearsal, software: Rehearsal | None) -> Plan:
    device = rehearsal.compiler.options.target
    stored = _stored(model, rehearsal)
    description = {
        **rehearsal.compiler.interface(),
        "metadata": model.metadata,
        "device": {
            "limits": dict(device.limits),
            "features": sorted(device.features),
            "pageBytes": device.page_bytes,
            "subgroupSizes": device.subgroup_sizes,
        },
        "programs": _programs(rehearsal),
        "data": [[id, _length(constant)] for id, constant in stored.items()],
    }
    constants = list(stored.values())
    if software:
        data = _share(_stored(model, software), constants)
        limits = dict(software.compiler.options.target.limits)
        description["software"] = {"programs": _programs(software), "data": data, "limits": limits}
    return Plan(description, constants)


def _stored(model: ir.Model, rehearsal: Rehearsal) -> dict[int, Constant]:
    """The constants whose bytes the file must hold, by id."""
    holder = ir.Node("", (), (), {"graph": model.graph})
    known: dict[int, Constant] = {weight.id: weight for weight in write.weights_in(holder)}
    known |= rehearsal.uploads
    used = {id for segment in rehearsal.segments for id in _constants_in(segment)}
    return {id: known[id] for id in sorted(used & known.keys())}


def _programs(rehearsal: Rehearsal) -> list[Json]:
    for segment in rehearsal.segments:
        # What stays listed is computed by the segment's setup.
        segment["constants"] = [item for item in segment["constants"] if "blob" not in item]
    return [
        {"feeds": feeds, "outputs": outputs, "keep": keep, "segments": segments}
        for (feeds, outputs, keep), segments in rehearsal.programs.items()
        if segments
    ]


def _share(wanted: Mapping[int, Constant], constants: list[Constant]) -> list[list[int]]:
    """The id, length and offset of each of `wanted` in `constants`, which gains those it lacks."""

    def content(constant: Constant) -> int | bytes:
        return constant.id if isinstance(constant, ir.WeightInfo) else constant.tobytes()

    *starts, end = accumulate(map(_length, constants), initial=0)
    offsets = dict(zip(map(content, constants), starts))
    data = []
    for id, constant in wanted.items():
        key = content(constant)
        if key not in offsets:
            offsets[key] = end
            end += _length(constant)
            constants.append(constant)
        data.append([id, _length(constant), offsets[key]])
    return data


def file_head(description: Mapping[str, Any], version: int = VERSION) -> bytes:
    packed = gzip.compress(json.dumps(description, separators=(",", ":")).encode(), 6, mtime=0)
    return MAGIC + struct.pack("<II", version, len(packed)) + packed


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` only once it is whole."""
    partial = target.with_name(f"{target.name}.partial")
    try:
        file = partial.open("wb")
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    try:
        with file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _length(constant: Constant) -> int:
    if isinstance(constant, ir.WeightInfo):
        return tensors.stored_bytes(constant.dtype, constant.shape)
    return constant.size


def _constants_in(segment: Json) -> Iterator[int]:
    """The constants that a segment refers to, in its steps, its values or its exits."""
    waiting: list[Any] = [v for k, v in segment.items() if k not in ("expressions", "next")]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            skipped = ("body", "words", "patches", "nodes", "literal")
            waiting.extend(value for key, value in item.items() if key not in skipped)
        elif isinstance(item, (list, tuple)):
            if item and isinstance(item[0], str) and item[0] == "constant":
                yield item[1]
            else:
                waiting.extend(item)
