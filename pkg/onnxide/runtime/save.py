"""Compile a session's model again for any device, and add its weights."""

from __future__ import annotations

import io
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from onnxide import dtypes
from onnxide.compiler.compiler import Compiler
from onnxide.dtypes import Array
from onnxide.errors import InputError
from onnxide.ir import views
from onnxide.ir.target import Target
from onnxide.onnx_io import ir
from onnxide.plan.dry_run import Json
from onnxide.plan.file import Constant, Digests, Plan, compile_plan, replacing

Fetch = Callable[[int], Awaitable[tuple[int, Array]]]
"""From a weight's id, the constant on the GPU that holds it now, and that constant's bytes."""


async def save(
    compiler: Compiler, visits: list[Json], fetch: Fetch, path: Any = None, *, portable: bool = True
) -> bytes | None:
    if path is not None and not isinstance(path, (str, os.PathLike)):
        raise InputError(f"a plan is saved to a path, not to a {type(path).__name__}")
    options = compiler.options
    if portable:
        options = replace(options, target=Target())
    plan = compile_plan(compiler.model, options, visits=visits, any_adapter=portable)
    if path is None:
        buffer = io.BytesIO()
        await _write(plan, compiler, fetch, buffer)
        return buffer.getvalue()
    with replacing(Path(path)) as file:
        await _write(plan, compiler, fetch, file)
    return None


async def _write(plan: Plan, compiler: Compiler, fetch: Fetch, file: BinaryIO) -> None:
    async def content(constant: Constant) -> memoryview:
        if isinstance(constant, ir.WeightInfo):
            constant = await read_weight(constant, compiler, fetch)
        return constant.data

    # The digests come first in the file. Weights are read twice, so that one at a time is held.
    digests = Digests()
    for constant in plan.constants:
        digests.add(await content(constant))
    file.write(plan.head(digests))
    for constant in plan.constants:
        file.write(await content(constant))


async def read_weight(weight: ir.WeightInfo, compiler: Compiler, fetch: Fetch) -> Array:
    """The bytes that a weight was loaded with, even if only a repacked copy of it is left."""
    replacement = compiler.replacement(weight.id)
    holder, data = await fetch(weight.id)
    if holder == weight.id:
        return data
    if replacement is None or replacement[0] != holder:
        raise InputError("a run was repacking the weights: save when no run is under way")
    view = replacement[1]
    _, strides, offset = views.layout(view)
    items = dtypes.unpack(data, weight.dtype, (data.size * 8 // weight.dtype.bits,))
    steps = [cast(int, stride) * items.itemsize for stride in strides]
    shape = cast(tuple[int, ...], view.shape)
    return dtypes.pack(np.lib.stride_tricks.as_strided(items[cast(int, offset) :], shape, steps))
