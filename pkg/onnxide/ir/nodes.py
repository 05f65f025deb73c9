"""Lazy tensors: immutable descriptions of values, which get a buffer only if one is needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar, final

import numpy as np

from onnxide import dtypes
from onnxide.dtypes import Array, DType
from onnxide.ir.context import current
from onnxide.ir.symbolic import Expr, Shape, Size, ceil_div, memoised, product, whole
from onnxide.onnx_io.ir import Constant, WeightInfo

Runs: TypeAlias = tuple[tuple[Size, Size], ...]
"""The extent and the stride of each axis."""

_CONSTANT = attrgetter("constant")
count_of: Callable[[Shape], Size] = memoised(product)


class Lazy:
    """A vertex of the lazy graph. Ids rise along every edge."""

    cost = 0
    """Roughly the instructions that one element takes, operands aside."""
    faults = False
    """Whether its shader can make the run raise."""

    def __init__(self, operands: tuple[Lazy, ...], constant: bool) -> None:
        context = current()
        self.id = context.vertices
        context.vertices += 1
        self.operands = operands
        self.constant = constant
        """Whether the value is the same in every run."""
        self.origin = context.origin


class Tensor(Lazy):
    host: Array | None = None
    """The elements, if the trace knows them. An array of objects holds size expressions."""

    def __init__(
        self, shape: Shape, dtype: DType, operands: tuple[Lazy, ...] = (), constant: bool = False
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.rank = len(shape)
        self.size = count_of(shape)
        if constant:
            constant = type(self.size) is not Expr and (self.size > 0 or is_static(shape))
        super().__init__(operands, constant)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


Value: TypeAlias = "Tensor | list[Tensor] | None"
"""What flows along a graph's edge: a tensor, a sequence, or an absent optional."""


@final
class Input(Tensor):
    """A value that the executor holds for the whole run: a feed, or the result of a call."""

    def __init__(
        self, shape: Shape, dtype: DType, slot: int, has_gaps: Callable[[], Size] = lambda: 0
    ) -> None:
        super().__init__(shape, dtype)
        self.slot = slot
        self.has_gaps = has_gaps
        """Gives the condition that the host can see it to be a mask that is not all ones."""


@final
class Weight(Tensor):
    """A weight that is already on the GPU."""

    def __init__(self, weight: WeightInfo) -> None:
        super().__init__(weight.shape, weight.dtype, constant=True)
        self.weight = weight


@final
class Literal(Tensor):
    """A small constant, uploaded if a shader reads it."""

    host: Array

    def __init__(self, array: Array, dtype: DType) -> None:
        super().__init__(array.shape, dtype, constant=True)
        self.host = array


@final
class Uniform(Tensor):
    """A scalar or a few sizes, which reach shaders as uniforms: a new value needs no pipeline."""

    def __init__(self, shape: Shape, dtype: DType, words: tuple[Size, ...]) -> None:
        super().__init__(shape, dtype, constant=is_static(words))
        self.words = words
        """The bits of each element, in one word or two."""


@final
class View(Tensor):
    """Element `at` is the one at `offset + sum(at * strides)` of `base`, counted row-major."""

    def __init__(self, base: Tensor, shape: Shape, strides: Shape, offset: Size) -> None:
        # Most vertices are views, so one look-up replaces what `Tensor` would work out.
        self.size, self.runs, in_order, static = _geometry(shape, strides, offset)
        self.shape, self.dtype, self.rank = shape, base.dtype, len(shape)
        Lazy.__init__(self, (base,), static and base.constant)
        self.base = base
        self.strides = strides
        self.offset = offset
        self.flat = in_order and self.size == base.size
        """Whether it is only a reshape of `base`."""


@final
class Elementwise(Tensor):
    """A function of the WGSL library, applied to operands of the same shape."""

    operands: tuple[Tensor, ...]

    def __init__(
        self, function: str, dtype: DType, operands: tuple[Tensor, ...], cost: int
    ) -> None:
        constant = are_constant(operands)
        super().__init__(operands[0].shape, dtype, operands, constant)
        self.function = function
        self.cost = cost


@final
class Alias(Tensor):
    """The buffer of `base`, read as another type."""

    def __init__(self, base: Tensor, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype, (base,), base.constant)
        self.base = base


@final
class Append(Tensor):
    """The elements of `head`, then those of `tail`; in the buffer of `head` if it has room."""

    def __init__(self, head: Tensor, tail: Tensor, shape: Shape) -> None:
        super().__init__(shape, head.dtype, (head, tail))
        self.head = head
        self.tail = tail


def expression(x: Tensor) -> Tensor:
    """What has to be evaluated to store `x`."""
    return x.tail if isinstance(x, Append) else x


def reachable(roots: Iterable[Lazy], is_known: Callable[[Lazy], bool]) -> list[Lazy]:
    """`roots` and all that they need, short of what is known. Operands come first."""
    seen = {root for root in roots if not is_known(root)}
    stack = list(seen)
    while stack:
        for operand in stack.pop().operands:
            if operand not in seen and not is_known(operand):
                seen.add(operand)
                stack.append(operand)
    return sorted(seen, key=attrgetter("id"))


def is_static(sizes: Iterable[Any]) -> bool:
    return Expr not in map(type, sizes)


def are_constant(vertices: Iterable[Lazy]) -> bool:
    return all(map(_CONSTANT, vertices))


def byte_size(count: Size, dtype: DType) -> Size:
    return count * (dtype.bits // 8) if dtype.bits % 8 == 0 else ceil_div(count * dtype.bits, 8)


@memoised
def _geometry(shape: Shape, strides: Shape, offset: Size) -> tuple[Size, Runs, bool, bool]:
    """A view's size and runs, whether it goes straight from the start, and whether it is fixed."""
    runs = _merged_axes(shape, strides)
    in_order = offset == 0 and (not runs or (len(runs) == 1 and runs[0][1] == 1))
    return count_of(shape), runs, in_order, is_static((*shape, *strides, offset))


def _merged_axes(shape: Shape, strides: Shape) -> Runs:
    """Extents and strides, with axes of 1 dropped and neighbours that step evenly joined."""
    runs: list[tuple[Size, Size]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = (runs[-1][0] * extent, stride)
        else:
            runs.append((extent, stride))
    return tuple(runs)


def unwrap(x: Tensor) -> Tensor:
    """`x` without its reshapes."""
    while type(x) is View and x.flat:
        x = x.base
    return x


def under_views(x: Tensor) -> Tensor:
    while type(x) is View:
        x = x.base
    return x


def storage_root(x: Tensor) -> Tensor:
    """The tensor whose buffer holds the bytes of `x`."""
    x = unwrap(x)
    while type(x) is Alias:
        x = x.base
    return x


T = TypeVar("T", bound=Lazy)


def intern(key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
    """One vertex for equal work, so that it is done once; a constant's once in all runs."""
    context = current()
    found: T | None = context.constants.get(key) or context.interned.get(key)
    if found is None:
        found = make(*arguments)
        (context.constants if found.constant else context.interned)[key] = found
    return found


def literal(values: Any, dtype: DType | None = None) -> Tensor:
    """A host tensor from an array or from numbers, which may be size expressions."""
    array = np.asarray(values)
    if dtype is None:
        dtype = dtypes.from_numpy(array.dtype)
    if not dtype.kind:
        return Literal(array.astype(dtype.numpy, copy=False), dtype)
    if array.dtype.hasobject and not is_static(items := array.ravel().tolist()):
        words = tuple([word for item in items for word in _words(item, dtype)])
        result = intern((dtype, array.shape, words), Uniform, array.shape, dtype, words)
        result.host = array
        return result
    if array.dtype != dtype.numpy:
        array = dtypes.convert(array, dtype)
    return intern((dtype, array.shape, array.tobytes()), _fixed, array, dtype)


def _fixed(array: Array, dtype: DType) -> Tensor:
    if array.size != 1:
        return Literal(array, dtype)
    bits = int.from_bytes(array.tobytes(), "little") & ((1 << dtype.bits) - 1)
    words = (bits & 0xFFFFFFFF, bits >> 32) if dtype.bits > 32 else (bits,)
    scalar = Uniform(array.shape, dtype, words)
    scalar.host = array
    return scalar


def _words(item: Any, dtype: DType) -> tuple[Size, ...]:
    if dtype is dtypes.FLOAT64:
        return whole("low64", item), whole("high64", item)
    if dtype is dtypes.FLOAT32:
        return (whole("bits32", item),)
    if dtype.is_float:
        raise TypeError(f"a size expression cannot be held as {dtype}")
    item = item if isinstance(item, Expr) else int(item)
    if dtype.bits == 64:
        return item % 2**32, item // 2**32
    return (item % 2**dtype.bits,)


def from_constant(constant: Constant) -> Tensor:
    if isinstance(constant, WeightInfo):
        return intern(constant, Weight, constant)
    return literal(constant)
