"""`Session.save`: compile the session's model again for any device, and add its weights."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.errors import InputError
from onnxide.ir import views
from onnxide.ir.target import Target
from onnxide.onnx_io import ir
from onnxide.plan import examples
from onnxide.plan.file import Plan, compile_plan, replacing
from onnxide.runtime import bridge

if TYPE_CHECKING:
    from onnxide.runtime.session import Session


async def save(session: Session, path: Any = None, *, portable: bool = True) -> bytes | None:
    if path is not None and not isinstance(path, (str, os.PathLike)):
        raise InputError(f"a plan is saved to a path, not to a {type(path).__name__}")
    compiler = session._compiler
    options = compiler.options
    if portable:
        options = replace(options, target=Target())
    wanted = examples.from_history(compiler.history)
    plan = compile_plan(compiler.model, options, wanted, any_adapter=portable)
    if path is None:
        buffer = io.BytesIO()
        await _write(plan, session, buffer)
        return buffer.getvalue()
    with replacing(Path(path)) as file:
        await _write(plan, session, file)
    return None


async def _write(plan: Plan, session: Session, file: BinaryIO) -> None:
    file.write(plan.head)
    for constant in plan.constants:
        data = await _read(constant, session) if isinstance(constant, ir.WeightInfo) else constant
        file.write(data.data)


async def _read(weight: ir.WeightInfo, session: Session) -> Array:
    """The bytes that a weight was loaded with, even if only a repacked copy of it is left."""
    replacement = session._compiler.replacement(weight.id)
    holder, (data,) = await bridge.call("readWeight", {"session": session._id, "id": weight.id})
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
