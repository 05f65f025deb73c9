"""`Session.save`: compile the session's model again for any device, and add its weights."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from onnxide.compiler.context import DEFAULT_LIMITS
from onnxide.errors import InputError
from onnxide.graph import ir
from onnxide.runtime import bridge
from onnxide.saved import examples
from onnxide.saved.plan import Plan, compile_plan, replacing

if TYPE_CHECKING:
    from onnxide.runtime.session import Session


async def save(session: Session, path: Any = None, *, portable: bool = True) -> bytes | None:
    if path is not None and not isinstance(path, (str, os.PathLike)):
        raise InputError(f"a plan is saved to a path, not to a {type(path).__name__}")
    compiler = session._compiler
    options = compiler.options
    if portable:
        options = replace(options, limits=DEFAULT_LIMITS, features=frozenset(), info={})
    plan = compile_plan(compiler.model, options, examples.from_history(compiler.history))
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
        if isinstance(constant, ir.Weight):
            message = {"session": session._id, "id": constant.id}
            _, (constant,) = await bridge.call("readWeight", message)
        file.write(constant.data)
