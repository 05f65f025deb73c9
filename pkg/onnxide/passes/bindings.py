"""The one count of a shader's storage bindings, and the walk that finds what it binds."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any

from onnxide import dtypes
from onnxide.codegen.dispatch import Kernel, Output, Reading, flatten
from onnxide.ir.context import current, target
from onnxide.ir.guards import present
from onnxide.ir.nodes import Alias, Input, Lazy, Tensor, storage_root
from onnxide.passes.memory import STATUS, Buffer

Bound = Lazy | Output | Buffer
"""A stored tensor or an alias of one, something that a kernel writes, or a buffer itself."""


def binding_cost(bound: Iterable[Any]) -> int:
    """The bindings that one shader needs for all of `bound`: one for each page of each."""
    small, cost = current().small, 0
    for x in bound:
        cost += x.pages if type(x) is Buffer else 1 if x.size in small else _pages(x)
    return cost


def _pages(x: Tensor | Output) -> int:
    count, page = present(x.size), target().page_bytes
    if 8 * count <= page:
        current().small.add(x.size)
    exact = isinstance(x, (Input, Alias)) or (isinstance(x, Tensor) and x.constant)
    widened = not exact and x.dtype in (dtypes.FLOAT16, dtypes.BFLOAT16)
    return -(-count * (32 if widened else x.dtype.bits) // (8 * page)) or 1


def fits(bound: Iterable[Bound]) -> bool:
    return binding_cost(bound) <= target().bindings


def operands_in(params: dict[str, Any]) -> list[Tensor]:
    """What a template reads, as often as its parameters name it."""
    items = [x.tensor if isinstance(x, Reading) else x for x in flatten(params.values())]
    return [x for x in items if isinstance(x, Tensor)]


def outputs_of(kernel: Kernel) -> list[Output]:
    """What the pass writes that takes the most bindings for that."""
    if len(kernel.written) == 1:
        return kernel.written[0]
    return list(max(dict.fromkeys(map(tuple, kernel.written)), key=binding_cost, default=()))


def loads(
    roots: Iterable[Lazy],
    has_buffer: Callable[[Lazy], bool],
    made: Container[Lazy | None],
    given: Iterable[Lazy] = (),
) -> dict[Bound, None]:
    """What a shader binds to evaluate `roots`, in order: `STATUS` too, if anything can fault.

    It computes what it has `made` though that has a buffer, and needs nothing for what is `given`.
    """
    found: dict[Bound, None] = {}
    seen, stack = set(given), list(roots)
    while stack:
        x = stack.pop()
        if x in seen:
            continue
        seen.add(x)
        if type(x) is Alias or (has_buffer(x) and x not in made):
            found[x] = None
        else:
            stack += x.operands
            if x.faults:
                found[STATUS] = None
    return found


def holders(bound: Iterable[Bound]) -> list[Tensor]:
    """The stored tensors behind what `loads` found."""
    return [storage_root(x) for x in bound if isinstance(x, Tensor)]
