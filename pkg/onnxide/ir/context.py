"""What the trace in progress knows. Each thread and task has its own."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from onnxide.ir.symbolic import MAX_EXACT, Expr, symbol
from onnxide.ir.target import Target

SEED = symbol(0, 0, MAX_EXACT)
"""The random seed in the low 32 bits. Those above tell a loop's iterations apart on their own."""


@dataclass(frozen=True)
class Options:
    """The device that a plan is for, and the user's choices."""

    target: Target = field(default_factory=Target)
    cpu_fallback: bool = True
    cpu_constants: bool = False
    """Whether nodes of constants may use the fallback though it is off, as in saving a plan."""
    emulate_f16: bool = True
    split_k: str = "two-pass"
    precision: str = "model"
    """With "float32", doubles narrow and no float arithmetic is narrower than float32."""
    fuse: bool = True


@dataclass
class Context:
    options: Options
    values: dict[Expr, Any] = field(default_factory=dict)
    """The present value of each symbol, and of expressions that were evaluated."""
    guards: dict[Expr, bool] = field(default_factory=dict)
    """Conditions that the path so far relies on, in order."""
    interned: dict[Any, Any] = field(default_factory=dict)
    constants: dict[Any, Any] = field(default_factory=dict)
    """Interned tensors that are the same in every run. They outlive the trace."""
    vertices: int = 0
    """The id of the next vertex. It goes on from the compiler's earlier traces."""
    origin: str = ""
    """The name of the node being traced."""
    subject: Any = ""
    """Describes that node when formatted, for errors that the GPU finds later."""
    subjects: dict[str, Any] = field(default_factory=dict)
    """That of every node so far, by name, for errors in lowering."""
    rounded: bool = False
    """Whether that node's float64 results are only used once rounded to a narrower float."""
    kept: frozenset[int] = frozenset()
    """Positions of that node's outputs which stay on the GPU to be fed back."""
    placements: list[Any] = field(default_factory=list)
    """Where each node of this segment runs."""
    rewrites: dict[str, dict[str, None]] = field(default_factory=dict)
    """By node, what the rewrite rules made of it."""
    small: set[Any] = field(default_factory=set)
    """Counts of elements that are known to fit one binding at the present sizes, in any type."""
    holdings: dict[Any, dict[Any, Any]] = field(default_factory=dict)
    """For each constant that holds all of some weights, which can be freed once it is stored: those
    weights as views of it, should a later plan want them. It outlives the trace."""

    def act_for(self, node: str) -> None:
        """Make new vertices, and errors, belong to a node that was traced earlier."""
        self.origin, self.subject = node, self.subjects.get(node)


_F = TypeVar("_F", bound=Callable[..., Any])
_active: ContextVar[Context] = ContextVar("trace")
_MANY_OBJECTS = 10_000

current: Callable[[], Context] = _active.get


def options() -> Options:
    return current().options


def target() -> Target:
    return current().options.target


def per_target(function: _F) -> _F:
    """Remember a function of its positional arguments and of `target()`.

    It must not look at present values, leave guards or make tensors.
    """

    @lru_cache(maxsize=4096)
    def remembered(_: Target, *arguments: Any) -> Any:
        return function(*arguments)

    return cast("_F", wraps(function)(lambda *arguments: remembered(target(), *arguments)))


def is_tracing() -> bool:
    return _active.get(None) is not None


@contextmanager
def tracing(context: Context) -> Iterator[Context]:
    # A trace allocates much and frees little, so the cycle collector would only walk it over again.
    collecting = gc.isenabled()
    gc.disable()
    token = _active.set(context)
    try:
        yield context
    finally:
        _active.reset(token)
        if collecting:
            _promote_young_objects()
            gc.enable()


def _promote_young_objects() -> None:
    """Move a large trace's objects to the oldest generation, with no walk to find them alive."""
    if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
