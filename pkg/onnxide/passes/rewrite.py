"""Applies rewrite rules to the lazy graph. passes/rules/ holds the rules, and their table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.ir.context import current
from onnxide.ir.elementwise import CONVERT, RETYPE, retype
from onnxide.ir.nodes import Elementwise, Lazy, Tensor, View, reachable
from onnxide.ir.primitives import Computed, Primitive, compute
from onnxide.ir.views import reshape

_CASTS = (CONVERT, RETYPE)
_T = TypeVar("_T")


class Declined(NamedTuple):
    """Why a rule left alone something that looks like its pattern. Users see it in `placement`."""

    reason: str


Verdict: TypeAlias = Tensor | Primitive | Declined | None
"""The same elements in the same order, computed otherwise; or `None` if nothing looks alike."""


class Rule(NamedTuple):
    roots: tuple[Hashable, ...]
    function: Callable[[Any, Graph], Verdict]


def rule(*roots: Hashable) -> Callable[[Callable[[Any, Graph], Verdict]], Rule]:
    """Declare a rule. Its docstring says what it assumes.

    A root is a type of primitive, and the rule then gets the primitive; or it is the name of an
    element-wise function or a type of vertex, and the rule gets the tensor.
    """
    return lambda function: Rule(roots, function)


def table(*rules: Rule) -> dict[Hashable, list[Rule]]:
    """The rules by root. Of those for one root, the first that applies wins."""
    roots = dict.fromkeys(root for each in rules for root in each.roots)
    return {root: [each for each in rules if root in each.roots] for root in roots}


class Graph:
    """All that `roots` need, rewritten from the inputs on: a rule sees its operands' final form.

    Vertices never change. `replacements` says what stands for one, and starts from `given`.
    """

    def __init__(
        self,
        roots: Iterable[Tensor],
        given: Mapping[Lazy, Tensor],
        rules: Mapping[Hashable, Sequence[Rule]],
    ) -> None:
        self.replacements = dict(given)
        self._rules = rules
        self._answers: dict[Hashable, Any] = {}
        self._readers: dict[Lazy, list[Lazy | None]] = defaultdict(list, {x: [None] for x in roots})
        order = reachable(self._readers, given.__contains__) if rules else []
        for x in order:
            for operand in x.operands:
                self._readers[operand].append(x)
        self._visited = {*order, *given}
        self._rewrite_all(order)

    def once(self, function: Callable[..., _T], *arguments: Hashable) -> _T:
        """`function(self, *arguments)`, remembered for the other roots of one pattern."""
        if (key := (function, arguments)) not in self._answers:
            self._answers[key] = function(self, *arguments)
        answer: _T = self._answers[key]
        return answer

    def readers(self, x: Tensor) -> Sequence[Lazy | None]:
        """What read `x` before any rewriting. `None` is a reader outside the segment."""
        return self._readers.get(x, ())

    def calls(self, functions: Container[str]) -> list[Elementwise]:
        """Where those element-wise functions were used before any rewriting."""
        return [x for x in self._readers if type(x) is Elementwise and x.function in functions]

    def bare(self, x: Tensor, rounding: DType | None = None) -> Tensor:
        """`x` as rewritten, without reshapes, and without changes of float type that are exact.

        With `rounding`, a cast to that type is passed over too. That is sound where the value
        cannot overflow it, and only goes into a result of that same type.
        """
        while True:
            if type(x) is View and x.flat:
                x = x.base
            elif x in self.replacements:
                x = self.replacements[x]
            elif type(x) is Elementwise and x.function in _CASTS and _keeps_value(x, rounding):
                x = x.operands[0]
            else:
                return x

    def primitive(self, x: Tensor, rounding: DType | None = None) -> Primitive | None:
        """What computes `bare(x)`, if that is a primitive."""
        x = self.bare(x, rounding)
        return x.op if isinstance(x, Computed) else None

    def operands(self, x: Tensor, name: str) -> Sequence[Tensor]:
        """The operands of `bare(x)` if it is the float function `name`, and else none."""
        x = self.bare(x)
        return x.operands if isinstance(x, Elementwise) and x.function == f"{name}_f32" else ()

    def _rewrite_all(self, order: Iterable[Any]) -> None:
        for x in order:
            root: Any = type(x)
            if root is Elementwise:
                root = x.function
            elif root is Computed:
                root = type(x.op)
            if root in self._rules:
                self._rewrite(x, x.op if type(x) is Computed else x, self._rules[root])

    def _rewrite(self, x: Tensor, subject: Any, rules: Sequence[Rule]) -> None:
        context = current()
        context.act_for(x.origin)
        for each in rules:
            verdict = each.function(subject, self)
            if verdict is None:
                continue
            outcome = f"declined: {verdict.reason}" if isinstance(verdict, Declined) else "applied"
            context.rewrites.setdefault(x.origin, {})[f"{each.function.__name__} {outcome}"] = None
            if not isinstance(verdict, Declined):
                made = verdict if isinstance(verdict, Tensor) else compute(verdict)
                made = self.replacements[x] = retype(reshape(made, x.shape), x.dtype)
                fresh = reachable([made], self._visited.__contains__)
                self._visited.update(fresh)
                self._rewrite_all(fresh)
                return


def _keeps_value(x: Elementwise, rounding: DType | None) -> bool:
    return x.function == RETYPE or x.dtype is dtypes.FLOAT32 or x.dtype is rounding
