"""Writes one segment of a plan as plain data. web/executor/plan/format.js describes the format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array
from onnxide.ir.nodes import Append, Literal, Tensor, Value, View, unwrap
from onnxide.ir.symbolic import MAX_EXACT, Expr, Real, Size, bottom_up, ceil_div
from onnxide.ir.views import memory_order
from onnxide.passes.lower import Lowering
from onnxide.passes.memory import VALUE, Buffer, Clear, Copy, Deferred, Step, assign_slots

Json = dict[str, Any]


class Expressions:
    """A table in which every row refers to earlier rows only, so one pass evaluates it."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self._known: dict[Any, int] = {}

    def _row(self, *row: Any) -> int:
        position = self._known.setdefault(row, len(self.rows))
        if position == len(self.rows):
            self.rows.append(row)
        return position

    def add(self, size: Real) -> int:
        if type(size) is Expr:
            if size not in self._known:
                for part in bottom_up(size, self._known):
                    self._known[part] = self._expression(part)
            return self._known[size]
        # NumPy's numbers cannot be compared with every key: 2**31, say.
        number = size.item() if type(size) is not int and isinstance(size, np.generic) else size
        if number not in self._known:
            self._known[number] = self._constant(number)
        return self._known[number]

    def _constant(self, number: Any) -> int:
        if isinstance(number, float) and not math.isfinite(number):
            return self._row("quotient", self.add((number > 0) - (number < 0)), self.add(0))
        return self._row("constant", number if isinstance(number, float) else int(number))

    def _expression(self, size: Expr) -> int:
        if size.op == "symbol":
            return self._row("symbol", size.args[0])
        if size.op != "sum":
            return self._row(size.op, *[self.add(arg) for arg in size.args])
        total = -1
        for monomial, coefficient in size.args:
            factors = [*monomial, coefficient] if coefficient != 1 or not monomial else monomial
            term = self.add(factors[0])
            for factor in factors[1:]:
                term = self._row("mul", term, self.add(factor))
            total = term if total < 0 else self._row("add", total, term)
        return total


def travels_inline(x: Tensor) -> bool:
    """Whether the executor can be told the elements, with no buffer."""
    if x.host is None:
        return False
    if not x.dtype.kind:
        return True
    if x.dtype not in (dtypes.BOOL, dtypes.INT32, dtypes.INT64) or x.host.size > 64:
        return False
    return all(isinstance(item, Expr) or abs(int(item)) <= MAX_EXACT for item in x.host.flat)


def leaving(x: Tensor) -> Tensor:
    """The tensor that is stored when `x` leaves a segment. A grown cache keeps its own order."""
    view = unwrap(x)
    if view is x and isinstance(x, View) and isinstance(x.base, Append) and memory_order(x):
        return x.base
    return x


class SegmentWriter:
    def __init__(self, lowering: Lowering, shaders: dict[tuple[str, str], int]) -> None:
        self._lowering = lowering
        self._known_shaders = shaders
        self.new_shaders: dict[tuple[str, str], int] = {}
        self.expressions = Expressions()
        self._uniforms = cache(partial(_uniforms, self.expressions))  # Layers repeat theirs.
        self.blobs: list[Array] = []
        self.leaving: list[Buffer] = []

    def value(self, value: Value) -> Any:
        """Tells the executor where a value is when the segment ends."""
        if not isinstance(value, Tensor):
            return None if value is None else [self.value(item) for item in value]
        add = self.expressions.add
        described: Json = {"type": value.dtype.name, "dims": [add(n) for n in value.shape]}
        if travels_inline(value):
            assert value.host is not None
            if value.dtype.kind:
                return described | {"items": [*map(add, value.host.ravel().tolist())]}
            return described | {"literal": value.host.reshape(-1).tolist()}
        stored = leaving(value)
        if stored is not value:
            described["order"] = memory_order(value)
        buffer = self._lowering.buffer_holding(stored)
        self.leaving.append(buffer)
        return described | {"buffer": _reference(buffer)}

    def body(self) -> Json:
        """All but the segment's entry and exit. Call it after `value`, which can add uploads."""
        lowering, add = self._lowering, self.expressions.add
        constants = []
        for tensor, buffer in lowering.new_constants.items():
            constants.append({"id": buffer.id, "bytes": buffer.bytes})
            if isinstance(tensor, Literal):
                constants[-1]["blob"] = len(self.blobs)
                self.blobs.append(dtypes.pack(tensor.host))
        grown = {buffer: (head, steps) for buffer, head, steps in lowering.appends}
        values = []
        for buffer in lowering.values:
            values.append(
                {"id": buffer.id, "bytes": add(buffer.bytes)} | self._growth(grown, buffer)
            )
        named = cache(lambda subject: subject.for_later(add))
        body = {
            "constants": constants,
            "values": values,
            "setup": self._steps(lowering.setup),
            "main": self._steps(lowering.steps),
            "faults": {
                n: [*named(f.subject), f": {f.message}"] for f, n in lowering.faults.items()
            },
        }
        return body | {"shaders": self._shader_texts()}

    def variants(self, positions: Sequence[int]) -> Json:
        """The deferred steps at these positions of `main`, with the tables that they need."""
        self.new_shaders = {}
        steps = []
        for position in positions:
            deferred = self._lowering.steps[position]
            assert isinstance(deferred, Deferred)
            steps.append(self._step(deferred.make()))
        self._known_shaders.update(self.new_shaders)
        return {
            "steps": steps,
            "shaders": self._shader_texts(),
            "expressions": self.expressions.rows,
        }

    def _shader_texts(self) -> dict[int, Json]:
        texts = self.new_shaders.items()
        return {id: {"code": code, "access": access} for (code, access), id in texts}

    def _growth(self, grown: dict[Buffer, tuple[Buffer, list[Step]]], buffer: Buffer) -> Json:
        if buffer not in grown:
            return {}
        head, steps = grown[buffer]
        read = {b for step in steps for b in step.buffers if b.place == VALUE and b is not buffer}
        return {
            "grows": _reference(head),
            "headBytes": self.expressions.add(head.bytes),
            "unless": sorted(b.id for b in read),
        }

    def _steps(self, steps: Sequence[Step]) -> Json:
        slots = [self.expressions.add(size) for size in assign_slots(steps)]
        return {"slots": slots, "steps": [self._step(step) for step in steps]}

    def _step(self, step: Step) -> Json:
        add = self.expressions.add
        if type(step) is Deferred:
            return {"deferred": True, "groups": add(step.groups)}
        if type(step) is Clear:
            return {"clear": _reference(step.target), "bytes": add(step.target.bytes)}
        if type(step) is Copy:
            return {
                "copy": _reference(step.source),
                "to": _reference(step.target),
                "offset": add(step.offset),
                "bytes": add(ceil_div(step.source.bytes, 4) * 4),
            }
        bindings, access = [], ""
        for buffer, writable in zip(step.buffers, step.writable):
            bindings += [[buffer.place, buffer.id, page] for page in range(buffer.pages)]
            access += "rw"[writable] * buffer.pages
        key = (step.code, access)
        shader = self._known_shaders.get(key)
        if shader is None:
            shader = self.new_shaders.setdefault(
                key, len(self._known_shaders) + len(self.new_shaders)
            )
        words, patches = self._uniforms(*step.words)
        return {
            "shader": shader,
            "label": step.label,
            "nodes": step.nodes,
            "bindings": bindings,
            "words": words,
            "patches": patches,
            "groups": add(step.groups),
            "work": add(step.work),
            "lazy": step.when != 1,
            "when": add(step.when),
        } | ({} if step.rounds == 1 else {"rounds": add(step.rounds)})


def _uniforms(table: Expressions, *words: Size) -> tuple[list[int], list[tuple[int, int]]]:
    """The fixed words, and the position and the row of each that varies."""
    fixed = [0 if type(word) is Expr else word & 0xFFFFFFFF for word in words]
    return fixed, [(i, table.add(word)) for i, word in enumerate(words) if type(word) is Expr]


def _reference(buffer: Buffer) -> list[Any]:
    return [buffer.place, buffer.id]
