"""Buffers, the steps that use them, and the slots that temporary buffers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.errors import LimitError
from onnxide.ir.context import target
from onnxide.ir.guards import decide, present
from onnxide.ir.symbolic import Size, all_of, less, less_equal, maximum
from onnxide.onnx_io.limits import MAX_TENSOR_BYTES

TEMPORARY, VALUE, CONSTANT = "temporary", "value", "constant"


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
        pages = max(-(-now // page), 1)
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


@dataclass
class Copy:
    source: Buffer
    target: Buffer
    offset: Size

    @property
    def buffers(self) -> Sequence[Buffer]:
        return self.source, self.target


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
    wave: Size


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
    uses: list[list[Buffer]] = []
    previous: Sequence[Buffer] = ()
    for step in steps:
        # A kernel's deferred variants share one list, and count as one step.
        if step.buffers is not previous:
            previous = step.buffers
            uses.append([buffer for buffer in dict.fromkeys(previous) if buffer.place == TEMPORARY])
    last_use = {buffer: position for position, used in enumerate(uses) for buffer in used}
    tenants: list[list[Buffer]] = []
    room: list[int] = []
    slot_of: dict[Buffer, int] = {}
    free: list[int] = []
    for position, used in enumerate(uses):
        for buffer in used:
            if buffer in slot_of:
                continue
            need = buffer.present_bytes
            if free:
                # The tightest slot that holds it, or else the one that has to grow least.
                slot = min(free, key=lambda slot: (room[slot] < need, abs(room[slot] - need)))
                free.remove(slot)
            else:
                slot = len(room)
                room.append(0)
                tenants.append([])
            room[slot] = max(room[slot], need)
            tenants[slot].append(buffer)
            slot_of[buffer] = slot
        free += [slot_of[buffer] for buffer in used if last_use[buffer] == position]
    # All segments of a session share the slots, so each puts its largest first.
    sizes: list[Size] = []
    for rank, slot in enumerate(sorted(range(len(room)), key=lambda slot: -room[slot])):
        size: Size = 0
        for need_bytes in dict.fromkeys(buffer.bytes for buffer in tenants[slot]):
            size = maximum(size, need_bytes)
        sizes.append(size)
        for buffer in tenants[slot]:
            buffer.id = rank
    return sizes
