"""Looking at present values. Each look that shapes the program leaves a guard in the plan."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnxide.errors import ModelError
from onnxide.ir.context import current, is_tracing
from onnxide.ir.symbolic import OPERATIONS, Expr, Real, Size, bottom_up, equal


def evaluate(size: Real, values: dict[Expr, Any]) -> Any:
    if not isinstance(size, Expr):
        return size
    value = values.get(size)
    if value is not None:
        return value
    for part in bottom_up(size, values):
        if part.op == "sum":
            total = 0
            for atoms, term in part.args:
                for atom in atoms:
                    term *= values[atom]
                total += term
            values[part] = total
        else:
            arguments = [values[arg] if type(arg) is Expr else arg for arg in part.args]
            values[part] = OPERATIONS[part.op](*arguments)
    return values[size]


def present(size: Size) -> int:
    """The value in the run being traced, with no guard: only for a choice that is right anyway."""
    if type(size) is not Expr:
        return size
    values = current().values
    value: int = values[size] if size in values else evaluate(size, values)
    return value


def decide(condition: Size) -> bool:
    """Whether `condition` holds now. A run in which that differs is traced anew."""
    if type(condition) is not Expr:
        return bool(condition)
    outcome = bool(present(condition))
    current().guards.setdefault(condition, outcome)
    return outcome


def specialize(size: Size, why: str) -> int:
    """Pin a size to its present value. `why` tells the reader what needs a fixed number."""
    del why
    value = present(size)
    decide(equal(size, value))
    return value


def require(condition: Size | bool, message: str) -> None:
    """Raise unless `condition` holds, now or in any later run."""
    if not decide(condition):
        raise ModelError(message)


def same_shape(a: Iterable[Size], b: Iterable[Size]) -> bool:
    """Whether two shapes are equal now, under a guard."""
    a, b = tuple(a), tuple(b)
    return a == b or (len(a) == len(b) and all(map(decide, map(equal, a, b))))


def describe(expr: Expr) -> str:
    """Messages show a size as its present value."""
    try:
        return str(evaluate(expr, current().values)) if is_tracing() else f"<{expr.op}>"
    except KeyError:
        return f"<{expr.op}>"
