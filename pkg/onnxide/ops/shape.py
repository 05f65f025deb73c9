"""Operators that look at a shape or change it, and move no data."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.compiler import sizes
from onnxide.compiler.guards import decide, require
from onnxide.compiler.registry import HostInts, HostSizes, op
from onnxide.compiler.sizes import equal, less, product
from onnxide.compiler.tensor import Tensor, Value, literal
from onnxide.compiler.views import axis_index, permute, reshape
from onnxide.errors import ModelError


@op()
def Identity(x: Value) -> Value:
    return x


@op()
def Shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return literal(x.shape[start:end], dtypes.INT64)


@op()
def Size(x: Tensor) -> Tensor:
    return literal(x.size, dtypes.INT64)


@op()
def Reshape(x: Tensor, shape: HostSizes, *, allowzero: int = 0) -> Tensor:
    target: list[sizes.Size] = []
    inferred = None
    for axis, extent in enumerate(shape):
        same = axis < x.rank and extent == x.shape[axis]
        if decide(less(extent, 0)):
            require(inferred is None and equal(extent, -1), f"{shape} is not a valid shape")
            inferred, extent = axis, 1  # noqa: PLW2901
        elif not allowzero and not same and decide(equal(extent, 0)):
            require(axis < x.rank, f"axis {axis} of the input, which a 0 copies, does not exist")
            extent = x.shape[axis]  # noqa: PLW2901
        target.append(extent)
    if inferred is not None:
        rest = product(target)
        require(rest != 0, f"the -1 in {shape} is ambiguous beside a size of 0")
        require(equal(x.size % rest, 0), f"cannot reshape {list(x.shape)} to {shape}")
        target[inferred] = x.size // rest
    return reshape(x, target)


@op()
def Flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = x.rank if axis == x.rank else axis_index(axis, x.rank)
    return reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@op()
def Squeeze(x: Tensor, axes: HostInts | None = None) -> Tensor:
    if axes:
        dropped = {axis_index(axis, x.rank) for axis in axes}
        for axis in dropped:
            require(equal(x.shape[axis], 1), f"axis {axis} has size {x.shape[axis]}, not 1")
    else:
        dropped = {axis for axis, extent in enumerate(x.shape) if decide(equal(extent, 1))}
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in dropped])


@op()
def Unsqueeze(x: Tensor, axes: HostInts) -> Tensor:
    rank = x.rank + len(axes)
    added = {axis_index(axis, rank) for axis in axes}
    if len(added) != len(axes):
        raise ModelError(f"the axes {axes} repeat")
    extents = iter(x.shape)
    return reshape(x, [1 if axis in added else next(extents) for axis in range(rank)])


@op()
def Transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return permute(x, range(x.rank)[::-1] if perm is None else perm)
