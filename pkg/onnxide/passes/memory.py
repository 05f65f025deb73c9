"""Buffers, the steps that use them, and the slots that temporary buffers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import final

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import LimitError
from onnxide.ir.context import target
from onnxide.ir.guards import decide, present
from onnxide.ir.symbolic import Expr, Size, all_of, less, less_equal, maximum
from onnxide.onnx_io.limits import MAX_TENSOR_BYTES

TEMPORARY, VALUE, CONSTANT = "temporary", "value", "constant"


@final
@dataclass(eq=False)
class Buffer:
    place: str
    """`TEMPORARY` lasts within a segment, `VALUE` within a run, `CONSTANT` for the session."""
    id: int
    bytes: Size
    dtype: DType
    pages: int = 1

    @classmethod
    def make(cls, place: str, id: int, size: Size, dtype: DType) -> Buffer:
        page = target().page_bytes
        now = present(size)
        if now > MAX_TENSOR_BYTES:
            raise LimitError(f"a tensor needs {now} bytes; the limit is {MAX_TENSOR_BYTES}")
        pages = -(-now // page) or 1
        if type(size) is Expr:
            fits = less_equal(size, pages * page)
            decide(fits if pages == 1 else all_of(fits, less((pages - 1) * page, size)))
        return cls(place, id, size, dtype, pages)

    @classmethod
    def temporary(cls, size: Size, dtype: DType) -> Buffer:
        return cls.make(TEMPORARY, -1, size, dtype)

    @property
    def present_bytes(self) -> int:
        return present(self.bytes)


STATUS = Buffer("status", 0, 4, dtypes.UINT32)
"""One word in which shaders report a `Fault`."""


@final
@dataclass
class Copy:
    source: Buffer
    target: Buffer
    offset: Size

    @property
    def buffers(self) -> Sequence[Buffer]:
        return self.source, self.target


@final
@dataclass
class Clear:
    target: Buffer

    @property
    def buffers(self) -> Sequence[Buffer]:
        return (self.target,)


@dataclass
class Dispatch:
    label: str
    code: str
    buffers: Sequence[Buffer]
    writable: Sequence[bool]
    words: Sequence[Size]
    groups: Size
    work: Size
    when: Size
    """Not 1 for a variant, which is compiled when this first holds, even if it has no work yet."""
    nodes: Sequence[str]
    rounds: Size


@final
@dataclass
class Deferred:
    """A variant that these sizes do not need. Its shader is generated when a run first does."""

    buffers: Sequence[Buffer]
    """All that it may bind."""
    groups: Size
    make: Callable[[], Dispatch]


Step = Copy | Clear | Dispatch | Deferred


def assign_slots(steps: Sequence[Step]) -> list[Size]:
    """Give each temporary a slot that is free for its whole life. Gives the slots' sizes."""
    lives: dict[Buffer, tuple[int, int]] = {}
    position = 0
    previous: Sequence[Buffer] = ()
    for step in steps:
        # A kernel's deferred variants share one list, and count as one step.
        if step.buffers is not previous:
            position, previous = position + 1, step.buffers
            for buffer in previous:
                if buffer.place == TEMPORARY:
                    lives[buffer] = lives.get(buffer, (position,))[0], position
    # The largest go first, so no slot grows for a later tenant. All segments of a session share the
    # slots, and in this way each puts its largest in the same one.
    busy: list[int] = []
    sizes: list[dict[Size, None]] = []
    for buffer in sorted(lives, key=lambda buffer: -buffer.present_bytes):
        first, last = lives[buffer]
        life = (2 << last) - (1 << first)
        slot = 0
        while slot < len(busy) and busy[slot] & life:
            slot += 1
        if slot == len(busy):
            busy.append(0)
            sizes.append({})
        buffer.id = slot
        busy[buffer.id] |= life
        sizes[buffer.id][buffer.bytes] = None
    return [reduce(maximum, needs) for needs in sizes]
