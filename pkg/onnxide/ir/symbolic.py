"""Symbolic sizes: interned polynomials over symbols and a few opaque operations.

A `Size` is a plain `int` when the model fixes it. Equal expressions are the same object, so
`a == b` means "provably equal". A condition is a size that is 0 or 1. Nothing here looks at
present values; `guards` does that.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from threading import RLock
from typing import Any, TypeAlias, TypeVar, cast, final
from weakref import WeakValueDictionary

MAX_EXTENT = 2**31 - 1
MAX_EXACT = 2**53 - 1
"""The executor computes in doubles, so an integer read from data is clamped to this."""
_MOST_TERMS = 128

_Monomial: TypeAlias = "tuple[Expr, ...]"
_Terms: TypeAlias = "tuple[tuple[_Monomial, int], ...]"
_interned: WeakValueDictionary[Any, Expr] = WeakValueDictionary()
_interning = RLock()
_F = TypeVar("_F", bound=Callable[..., Any])


def memoised(function: _F) -> _F:
    """Remember a pure function of sizes. A model's layers ask the same few things over and over.

    Types are part of the key, so that nobody who passes 1 is given back `True` or 1.0.
    """
    return cast("_F", lru_cache(maxsize=4096, typed=True)(function))


@final
class Expr:
    """A number known only when the plan runs. It has no `__int__`, `__index__` or ordering."""

    __slots__ = ("__weakref__", "args", "from_data", "high", "id", "low", "name", "op", "parts")
    op: str
    args: tuple[Any, ...]
    parts: list[Expr]
    """The expressions among `args`."""
    low: float
    high: float
    from_data: bool
    id: tuple[int, int, int]
    """Its place in the canonical order, which follows from its structure alone: see `_new`."""
    name: str
    """What stands for it in the digest of an expression that it is part of."""

    @memoised
    def __add__(self, other: Size) -> Size:
        return _add(self, other, 1)

    __radd__ = __add__

    @memoised
    def __sub__(self, other: Size) -> Size:
        return _add(self, other, -1)

    @memoised
    def __rsub__(self, other: Size) -> Size:
        return _add(other, self, -1)

    @memoised
    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other)

    __rmul__ = __mul__

    @memoised
    def __neg__(self) -> Size:
        return _scaled(self, -1)

    @memoised
    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    @memoised
    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)

    @memoised
    def __mod__(self, other: Size) -> Size:
        return _modulo(self, other)

    @memoised
    def __rmod__(self, other: Size) -> Size:
        return _modulo(other, self)

    def __bool__(self) -> bool:
        raise TypeError("a symbolic size has no truth value; use decide() or select()")

    def __repr__(self) -> str:
        from onnxide.ir.guards import describe

        return describe(self)


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]
Real: TypeAlias = float | int | Expr
"""A step of a size's computation that goes through floating point."""


def _make(op: str, args: tuple[Any, ...], low: float, high: float) -> Expr:
    parts, words = [], []
    for arg in args:
        if type(arg) is Expr:
            parts.append(arg)
            words.append(arg.name)
        else:
            words.append(str(arg if isinstance(arg, float) else int(arg)))
    # 1 equals 1.0, and 0.0 equals -0.0, but they are spelled apart.
    spelled = f"{op}({' '.join(words)})"
    key = (spelled, low, high, *parts)
    known = _interned.get(key)
    return _new(key, spelled, op, args, low, high, parts) if known is None else known


def _new(
    key: Any, text: str, op: str, args: tuple[Any, ...], low: float, high: float, parts: list[Expr]
) -> Expr:
    """Its place is by the latest value read from data, then by depth, then by a digest of `text`.

    The order of creation would depend on what else the process has traced, and so would plans.
    """
    digest = int.from_bytes(blake2b(text.encode(), digest_size=8).digest())
    latest, depth, from_data = 0, 0, False
    for part in parts:
        if part.id[1] >= depth:
            depth = part.id[1] + 1
        if part.from_data:
            latest, from_data = max(latest, part.id[0]), True
    if op == "symbol":
        index, _, _, from_data = args
        latest, digest = index if from_data else 0, index << 64 | digest
    expr = Expr()
    expr.op, expr.args, expr.parts = op, args, parts
    expr.low, expr.high, expr.from_data = low, high, from_data
    expr.id, expr.name = (latest, depth, digest), f"#{digest}"
    with _interning:  # Another thread's trace may just have made the same one.
        return _interned.setdefault(key, expr)


def _atom(op: str, args: tuple[Real, ...], low: float, high: float) -> Size:
    return int(low) if low == high else _make(op, args, low, high)


def symbol(index: int, low: int = 0, high: int = MAX_EXTENT, *, from_data: bool = False) -> Expr:
    """The value that the executor keeps at `index` of a run's symbols."""
    return _make("symbol", (index, low, high, from_data), low, high)


def bounds(size: Real) -> tuple[float, float]:
    return (size.low, size.high) if type(size) is Expr else (size, size)


def _terms(size: Size) -> _Terms:
    if type(size) is Expr:
        return size.args if size.op == "sum" else (((size,), 1),)
    return (((), int(size)),) if size else ()


def _polynomial(coefficients: dict[_Monomial, int]) -> Size:
    terms = [term for term in coefficients.items() if term[1]]
    if len(terms) > 1:
        terms.sort(key=lambda term: [atom.id for atom in term[0]])
    return _sum(tuple(terms))


def _sum(terms: _Terms) -> Size:
    """They must be in the canonical order, in which a constant comes first."""
    if not terms:
        return 0
    if len(terms) == 1:
        monomial, coefficient = terms[0]
        if not monomial:
            return coefficient
        if len(monomial) == 1 and coefficient == 1:
            return monomial[0]
    if (known := _interned.get(terms)) is not None:
        return known
    total_low: float = 0
    total_high: float = 0
    atoms: list[Expr] = []
    words = []
    for monomial, coefficient in terms:
        low: float = coefficient
        high: float = coefficient
        atoms += monomial
        words.append(f"(({' '.join([atom.name for atom in monomial])}) {coefficient})")
        for atom in monomial:
            if low >= 0 and atom.low >= 0:
                low, high = low * atom.low, high * atom.high
            else:
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
        total_low, total_high = total_low + low, total_high + high
    return _new(terms, f"sum({' '.join(words)})", "sum", terms, total_low, total_high, atoms)


def _scaled(a: Size, factor: int, constant: int = 0) -> Size:
    """`factor * a + constant`, whose terms keep their order."""
    terms = []
    for monomial, coefficient in _terms(a) if factor else ():
        if monomial:
            terms.append((monomial, factor * coefficient))
        else:
            constant += factor * coefficient
    return _sum((((), constant), *terms) if constant else tuple(terms))


def _add(a: Size, b: Size, sign: int) -> Size:
    if type(b) is not Expr:
        total = _scaled(a, 1, sign * int(b))
    elif type(a) is not Expr:
        total = _scaled(b, sign, int(a))
    else:
        coefficients = dict(_terms(a))
        for monomial, coefficient in _terms(b):
            coefficients[monomial] = coefficients.get(monomial, 0) + sign * coefficient
        total = _polynomial(coefficients)
    if type(total) is Expr and len(total.args) > _MOST_TERMS:
        # Each step of a long chain, such as the offset of slices in a row, would copy every term.
        return _atom("add", (total, 0), *bounds(total))
    return total


def _multiply(a: Expr, b: Size) -> Size:
    if type(b) is not Expr:
        return _scaled(a, int(b))
    left, right = _terms(a), _terms(b)
    if len(left) * len(right) > 64:
        # Multiplying out would grow without bound in a long chain of products.
        corners = [x * y for x in bounds(a) for y in bounds(b)]
        return _atom("mul", (a, b) if a.id < b.id else (b, a), min(corners), max(corners))
    coefficients: dict[_Monomial, int] = {}
    for (first, x), (second, y) in itertools.product(left, right):
        monomial = tuple(sorted(first + second, key=lambda atom: atom.id))
        coefficients[monomial] = coefficients.get(monomial, 0) + x * y
    return _polynomial(coefficients)


def _leading(size: Size) -> tuple[_Monomial, int]:
    return max(_terms(size), key=lambda term: (len(term[0]), [a.id for a in reversed(term[0])]))


@memoised
def exact_quotient(a: Size, b: Size) -> Size | None:
    """`a / b` if `b` provably divides `a`, else `None`."""
    if b == 0:
        return None
    if type(b) is not Expr:
        if type(a) is not Expr:
            return None if a % b else a // b
        terms = _terms(a)
        quotients = tuple([(m, int(c // b)) for m, c in terms if c % b == 0])
        return _sum(quotients) if len(quotients) == len(terms) else None
    divisor, factor = _leading(b)
    quotient: Size = 0
    while a != 0:
        monomial, coefficient = _leading(a)
        rest = list(monomial)
        for atom in divisor:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % factor:
            return None
        term = _polynomial({tuple(rest): coefficient // factor})
        quotient, a = quotient + term, a - term * b
    return quotient


def _floor_divide(a: Size, b: Size) -> Size:
    exact = exact_quotient(a, b)
    if exact is not None:
        return exact
    if isinstance(b, Expr):
        low, high = bounds(a)
        reach = max(abs(low), abs(high))
        return _atom("div", (a, b), 0 if low >= 0 and b.low >= 0 else -reach, reach)
    if b <= 0:
        return -a // -b if b else 0
    # Whole multiples leave the quotient, so that (n - 3) // 2 + 1 is (n - 1) // 2.
    terms, b = _terms(a), int(b)
    whole = _sum(tuple([(m, c // b) for m, c in terms if c // b and (not m or c % b == 0)]))
    rest = _sum(tuple([(m, c if m else c % b) for m, c in terms if c % b]))
    low, high = bounds(rest)
    return whole + _atom("div", (rest, b), low // b, high // b)


def _modulo(a: Size, b: Size) -> Size:
    if b == 0 or exact_quotient(a, b) is not None:
        return 0
    if not isinstance(b, Expr) and b > 0:
        # No coefficient may grow, as -1 would to b - 1: its term could pass 2^53.
        a = _polynomial({m: -(-c % b) if m and c < 0 else c % b for m, c in _terms(a)})
        if not isinstance(a, Expr):
            return a
    low, high = bounds(b)
    return _atom("mod", (a, b), min(low + 1, 0), max(high - 1, 0))


@memoised
def ceil_div(a: Size, b: Size) -> Size:
    return (a + (b - 1)) // b


product = cast("Callable[[Iterable[Size]], Size]", math.prod)


def _atoms(size: Expr) -> Iterable[Expr]:
    return size.parts if size.op == "sum" else (size,)


def _extreme(op: str, a: Size, b: Size) -> Size:
    """The min or the max. The difference is built only if terms may cancel."""
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    low, high = a_low - b_high, a_high - b_low
    if type(a) is Expr and type(b) is Expr and not set(_atoms(a)).isdisjoint(_atoms(b)):
        low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (op == "min") else b
    if type(a) is not Expr or (type(b) is Expr and b.id < a.id):
        a, b = b, a
    pick = OPERATIONS[op]
    return _atom(op, (a, b), pick(a_low, b_low), pick(a_high, b_high))


@memoised
def minimum(a: Size, b: Size) -> Size:
    return _extreme("min", a, b)


@memoised
def maximum(a: Size, b: Size) -> Size:
    return _extreme("max", a, b)


@memoised
def clamp(size: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(size, low), high)


@memoised
def less(a: Size, b: Size) -> Size:
    """1 if `a < b`, else 0."""
    gap = b - a
    low, high = bounds(gap)
    return _atom("positive", (gap,), int(low > 0), int(high > 0))


@memoised
def less_equal(a: Size, b: Size) -> Size:
    return 1 - less(b, a)


@memoised
def equal(a: Size, b: Size) -> Size:
    """1 if `a` and `b` turn out equal, else 0."""
    if a == b:
        return 1
    gap = a - b
    low, high = bounds(gap)
    if low > 0 or high < 0:
        return 0
    return _atom("zero", (gap if _leading(gap)[1] > 0 else -gap,), 0, 1)


@memoised
def divides(divisor: Size, size: Size) -> Size:
    return 0 if divisor == 0 else equal(size % divisor, 0)


@memoised
def all_of(*conditions: Size) -> Size:
    result: Size = 1
    for condition in conditions:
        result = minimum(result, condition)
    return result


@memoised
def any_of(*conditions: Size) -> Size:
    result: Size = 0
    for condition in conditions:
        result = maximum(result, condition)
    return result


@memoised
def select(condition: Size, then: Size, otherwise: Size) -> Size:
    if not isinstance(condition, Expr):
        return then if condition else otherwise
    if then == otherwise:
        return then
    (a_low, a_high), (b_low, b_high) = bounds(then), bounds(otherwise)
    return _atom("select", (condition, then, otherwise), min(a_low, b_low), max(a_high, b_high))


@memoised
def magnitude(size: Size) -> Size:
    """No less than any number that the executor meets as it adds up the terms of `size`."""
    total: Size = 0
    for monomial, coefficient in _terms(size):
        factors = [atom if atom.low >= 0 else maximum(atom, -atom) for atom in monomial]
        total = total + abs(coefficient) * product(factors)
    return total


def coefficients(size: Size) -> list[int]:
    """The factors of the terms that vary."""
    return [coefficient for monomial, coefficient in _terms(size) if monomial]


def _round32(x: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", x))[0])
    except OverflowError:
        return math.copysign(math.inf, x)


def _whole(rounding: Callable[[float], int]) -> Callable[[float], int]:
    return lambda x: 0 if math.isnan(x) else rounding(min(max(x, -MAX_EXACT), MAX_EXACT))


def _rounded(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _quotient(a: float, b: float) -> float:
    if b:
        return a / b
    return math.copysign(math.inf, a) * math.copysign(1, b) if a and not math.isnan(a) else math.nan


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "positive": lambda a: int(a > 0),
    "zero": lambda a: int(a == 0),
    "select": lambda condition, a, b: a if condition else b,
    "real": float,
    "below": lambda a, b: int(a < b),
    "same": lambda a, b: int(a == b),
    "down": _rounded(math.floor),
    "up": _rounded(math.ceil),
    "nearest": _rounded(round),
    "quotient": _quotient,
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
    "round32": _round32,
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "bits32": lambda a: struct.unpack("<I", struct.pack("<f", _round32(a)))[0],
    "low64": lambda a: struct.unpack("<II", struct.pack("<d", a))[0],
    "high64": lambda a: struct.unpack("<II", struct.pack("<d", a))[1],
}
"""What each operation means. web/executor/plan/expressions.js is its twin."""


def real(op: str, *args: Real) -> Real:
    """One step in double precision, by IEEE 754: add, mul, quotient, sqrt or select; down, up or
    nearest to round; real to convert a whole number; round32 to get float32's result.

    Python's operators on an `Expr` are for whole numbers only; `whole` leads back to those.
    """
    if not any(isinstance(arg, Expr) for arg in args):
        result: float = OPERATIONS[op](*args)
        return result
    low = 0 if all(bounds(arg)[0] >= 0 for arg in args) else -MAX_EXACT
    return _make(op, args, low, MAX_EXACT)


def whole(op: str, x: Real) -> Size:
    """A whole number from a real one: floor, ceil, trunc, or its bits32, low64 or high64."""
    if not isinstance(x, Expr):
        return int(OPERATIONS[op](x))
    return _make(op, (x,), 0 if x.low >= 0 else -MAX_EXACT, MAX_EXACT)


def compare(op: str, a: Real, b: Real) -> Size:
    """A condition on real numbers, below or same. Neither holds for NaN."""
    if isinstance(a, Expr) or isinstance(b, Expr):
        return _make(op, (a, b), 0, 1)
    return int(OPERATIONS[op](a, b))


def bottom_up(size: Expr, done: Container[Expr]) -> Iterator[Expr]:
    """The parts of `size` that are not `done`, each after its own. The caller must do each in turn.

    Hundreds of slices in a row nest deeper than Python's stack.
    """
    stack = [] if size in done else [size]
    while stack:
        for part in stack[-1].parts:
            if part not in done:
                stack.append(part)
                break
        else:
            yield stack.pop()
