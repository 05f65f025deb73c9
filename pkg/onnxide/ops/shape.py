"""Operators that look at a shape, or rearrange axes as a view."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir import symbolic
from onnxide.ir.guards import decide, require
from onnxide.ir.nodes import Tensor, Value, literal
from onnxide.ir.symbolic import divides, equal, less, product
from onnxide.ir.views import axis_index, permute, reshape
from onnxide.ops.registry import HostInts, HostSizes, op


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
    target: list[symbolic.Size] = []
    inferred = None
    for axis, extent in enumerate(shape):
        if type(extent) is int and extent > 0:
            pass
        elif decide(less(extent, 0)):
            if inferred is not None or not decide(equal(extent, -1)):
                raise ModelError(f"{shape} is not a valid shape")
            inferred, extent = axis, 1
        elif not allowzero and (extent,) != x.shape[axis : axis + 1] and decide(equal(extent, 0)):
            require(axis < x.rank, f"axis {axis} of the input, which a 0 copies, does not exist")
            extent = x.shape[axis]
        target.append(extent)
    if inferred is not None:
        rest = product(target)
        if rest == 0:
            raise ModelError(f"the -1 in {shape} is ambiguous beside a size of 0")
        if not decide(equal(x.size % rest, 0)):
            raise ModelError(f"cannot reshape {list(x.shape)} to {shape}")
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


def _check_blocks(x: Tensor, blocksize: int, mode: str) -> None:
    require(x.rank == 4, "the input needs four axes")
    require(blocksize > 0, f"blocksize must be positive, not {blocksize}")
    require(mode in ("DCR", "CRD"), f"the mode {mode!r} is not DCR or CRD")


@op()
def DepthToSpace(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode)
    batch, depth, height, width = x.shape
    require(divides(blocksize**2, depth), f"{depth} channels do not fill blocks of {blocksize}")
    channels, block = depth // blocksize**2, (blocksize, blocksize)
    if mode == "DCR":
        x = permute(reshape(x, (batch, *block, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        x = permute(reshape(x, (batch, channels, *block, height, width)), (0, 1, 4, 2, 5, 3))
    return reshape(x, (batch, channels, height * blocksize, width * blocksize))


@op()
def SpaceToDepth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    for extent in (height, width):
        require(divides(blocksize, extent), f"{extent} is no multiple of the blocksize {blocksize}")
    rows, columns = height // blocksize, width // blocksize
    blocks = reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return reshape(permute(blocks, order), (batch, channels * blocksize**2, rows, columns))
