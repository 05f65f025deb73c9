"""Element-wise arithmetic, comparisons and activations."""

from __future__ import annotations

from onnxide.compiler.elementwise import apply, cast, scalar_value, where
from onnxide.compiler.registry import op
from onnxide.compiler.tensor import Tensor


def _unary(name: str, function: str) -> None:
    def operator(x: Tensor) -> Tensor:
        return apply(function, x)

    op(name=name)(operator)


def _binary(name: str, function: str) -> None:
    def operator(a: Tensor, b: Tensor) -> Tensor:
        return apply(function, a, b)

    op(name=name, since=7)(operator)


for _name in "Abs Neg Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Relu Sin Cos Floor Ceil Not".split():
    _unary(_name, _name.lower())
_unary("IsNaN", "is_nan")
for _name in "Add Sub Mul Div And Or Equal Less Greater".split():
    _binary(_name, _name.lower())


@op(since=7)
def Pow(x: Tensor, exponent: Tensor) -> Tensor:
    if scalar_value(exponent) == 2 and exponent.size == 1 and exponent.rank <= x.rank:
        return apply("mul", x, x)
    return apply("pow", x, cast(exponent, x.dtype))


@op(since=9)
def Where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return where(condition, a, b)
