"""The operations that keep their meaning until rewriting is done. Only then do they get kernels.

A primitive is a frozen value with a `shape` and a `dtype`, and its result is row-major. The
function that makes one, in kernels/, checks the operands, so that an operator is refused while it
can still fall back. passes/selection.py names the kernel of each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar, final

from onnxide import dtypes
from onnxide.dtypes import DType
from onnxide.ir.nodes import Tensor, are_constant, intern, is_static
from onnxide.ir.symbolic import Expr, Shape, Size


class RmsNorm(NamedTuple):
    """A product's rows are first divided by their root mean square, and scaled by `gain`."""

    gain: Tensor
    epsilon: float
    origin: str
    """The node that asked for the norm."""


class MatMul(NamedTuple):
    """The matrices in the last two axes of `a` and `b`. The other axes broadcast to `outer`."""

    a: Tensor
    b: Tensor
    outer: Shape
    prologue: RmsNorm | None = None

    @property
    def shape(self) -> Shape:
        return (*self.outer, self.a.shape[-2], self.b.shape[-1])

    @property
    def dtype(self) -> DType:
        return self.b.dtype


class BlockWeights(NamedTuple):
    """A matrix of `n` columns, each stored as `blocks` blocks that cover `k`."""

    packed: Tensor
    n: int
    k: int
    bits: int
    block_size: int
    scales: Tensor
    """[n, blocks], as are the zeros."""
    zeros: Tensor | None
    blocks_of_k: Tensor | None
    """The block whose scale each position takes, if not its own."""

    @property
    def padded(self) -> int:
        return -(-self.k // self.block_size) * self.block_size


class BlockMatMul(NamedTuple):
    """The matrix `a` times block-quantised weights."""

    a: Tensor
    b: BlockWeights
    dtype: DType
    coarse: bool = False
    """Whether the model allows `a` to be rounded to 8 bits a block."""
    prologue: RmsNorm | None = None

    @property
    def shape(self) -> Shape:
        return self.a.shape[0], self.b.n


class ByteMatMul(NamedTuple):
    """The rows of `a` times the matrix `b`, both of bytes and less their zero points, in int32."""

    a: Tensor
    b: Tensor
    a_zero: Tensor | None
    """One for each row."""
    b_zero: Tensor | None
    """One for each column."""

    @property
    def shape(self) -> Shape:
        return (*self.a.shape[:-1], self.b.shape[1])

    @property
    def dtype(self) -> DType:
        return dtypes.INT32


class Conv(NamedTuple):
    """Channels last: `x` is [batch, ..., channels], and `w` [maps, channels / groups, ...]."""

    x: Tensor
    w: Tensor
    groups: int
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    """The zeros in front of each spatial axis. As many follow it as `outputs` takes."""
    outputs: Shape

    @property
    def shape(self) -> Shape:
        return (self.x.shape[0], *self.outputs, self.w.shape[0])

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class WinogradConv(NamedTuple):
    """`conv`, a plain 3×3 one, as matrix products of its tiles, taken in so many `bands`."""

    conv: Conv
    bands: int

    @property
    def shape(self) -> Shape:
        return self.conv.shape

    @property
    def dtype(self) -> DType:
        return self.conv.dtype


class ByteConv(NamedTuple):
    """`conv`, whose operands are bytes, in int32. Its weights are taken less `w_zero`."""

    conv: Conv
    outside: Tensor
    """What `conv.x` is padded with, in int32."""
    w_zero: Tensor | None
    """One for each map, in int32."""
    shift: int
    """Added to `conv.x` and its padding, to bring them into the range of the weights' type."""

    @property
    def shape(self) -> Shape:
        return self.conv.shape

    @property
    def dtype(self) -> DType:
        return dtypes.INT32


class Reduce(NamedTuple):
    """Each row of the matrix `x`, by the library's add, mul, max or min, or as its "mean"."""

    x: Tensor
    function: str
    strided: bool
    """Whether neighbours in memory belong to different rows."""

    @property
    def shape(self) -> Shape:
        return self.x.shape[:1]

    @property
    def dtype(self) -> DType:
        return dtypes.FLOAT32 if self.x.dtype.kind == "f32" else self.x.dtype


class Softmax(NamedTuple):
    """Of each row of the matrix `x`."""

    x: Tensor
    log: bool
    strided: bool

    @property
    def shape(self) -> Shape:
        return self.x.shape

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class Norm(NamedTuple):
    """Each row of the matrix `x`, less its mean if `centred`, over `sqrt(mean(x²) + epsilon)`."""

    x: Tensor
    epsilon: float
    centred: bool
    strided: bool

    @property
    def shape(self) -> Shape:
        return self.x.shape

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class GroupNorm(NamedTuple):
    """A centred `Norm` of each group of `x`, which is [batch, places, groups, channels of one]."""

    x: Tensor
    epsilon: float

    @property
    def shape(self) -> Shape:
        return self.x.shape

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class Pad(NamedTuple):
    """`x` in a border of `fill`, with the result's axes in `order`. A negative amount crops."""

    x: Tensor
    before: Shape
    after: Shape
    fill: Tensor
    order: tuple[int, ...]

    @property
    def shape(self) -> Shape:
        return tuple([self.before[i] + self.x.shape[i] + self.after[i] for i in self.order])

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class Pick(NamedTuple):
    """Matrices of the stack `x`, by `indices` that are known only when it runs."""

    x: Tensor
    indices: Tensor
    out_of_range: Any
    """The fault to raise, or None for uint32 indices that are known to be in range."""

    @property
    def shape(self) -> Shape:
        return (*self.indices.shape, *self.x.shape[1:])

    @property
    def dtype(self) -> DType:
        return self.x.dtype


class Step(NamedTuple):
    """A library function applied to attention's scores. `None` among its operands is them."""

    function: str
    operands: tuple[Tensor | None, ...]


class Attention(NamedTuple):
    """`softmax(steps(q @ k.T)) @ v`, on [batch, heads, positions, depth].

    In the result heads lie inside positions, which is how the next product wants them.
    """

    q: Tensor
    k: Tensor
    v: Tensor
    steps: tuple[Step, ...]
    causal: Size | None
    """Query `i` sees the keys up to `i + causal`."""
    window: int | None
    """And of those only this many, the last."""
    sink: Tensor | None
    """One more score for each head, which takes part in the softmax and has no value."""
    zeroed: str
    """Which queries give zeros for NaN: "none", those "hidden" from all keys, or "any"."""

    @property
    def shape(self) -> Shape:
        batch, heads, queries, _ = self.q.shape
        return batch, queries, heads, self.v.shape[3]

    @property
    def dtype(self) -> DType:
        return self.q.dtype


Primitive: TypeAlias = (
    MatMul
    | BlockMatMul
    | ByteMatMul
    | Conv
    | ByteConv
    | WinogradConv
    | Reduce
    | Softmax
    | Norm
    | GroupNorm
    | Pad
    | Pick
    | Attention
)


@final
class Computed(Tensor):
    """The result of a primitive."""

    operands: tuple[Tensor, ...]

    def __init__(self, op: Primitive) -> None:
        parts = _parts(op)
        operands = tuple(dict.fromkeys([part for part in parts if isinstance(part, Tensor)]))
        constant = are_constant(operands) and is_static(parts)
        super().__init__(op.shape, op.dtype, operands, constant)
        self.op = op


def compute(op: Primitive) -> Tensor:
    return intern((type(op).__name__, op), Computed, op)


_FIXED = frozenset([int, bool, float, str, type(None), DType])
_PLAIN = _FIXED | {Expr}


def _parts(fields: tuple[Any, ...]) -> list[Any]:
    """The tensors and size expressions among them."""
    parts = []
    for value in fields:
        if type(value) not in _FIXED:
            parts += _parts(value) if isinstance(value, tuple) else [value]
    return parts


_T = TypeVar("_T")


def substituted(value: _T, new: Callable[[Tensor], Tensor]) -> _T:
    """`value` with `new(x)` for each tensor in it, through tuples, lists and dictionaries."""
    result: _T = _substituted([value], new)[0]
    return result


def _substituted(parts: Iterable[Any], new: Callable[[Tensor], Tensor]) -> list[Any]:
    found = []
    for part in parts:
        if type(part) in _PLAIN:
            pass
        elif isinstance(part, tuple):
            if not _PLAIN.issuperset(map(type, part)):
                part = tuple.__new__(type(part), _substituted(part, new))
        elif isinstance(part, Tensor):
            part = new(part)
        elif isinstance(part, list):
            part = _substituted(part, new)
        elif isinstance(part, dict):
            part = dict(zip(part, _substituted(part.values(), new)))
        found.append(part)
    return found
