"""Gives each primitive of a rewritten graph its kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any

from onnxide.codegen.dispatch import Element, Kernel, Result
from onnxide.ir import primitives
from onnxide.ir.context import current
from onnxide.ir.elementwise import call
from onnxide.ir.nodes import (
    Alias,
    Append,
    Elementwise,
    Lazy,
    Tensor,
    View,
    intern,
    storage_root,
)
from onnxide.ir.primitives import Computed, substituted
from onnxide.ir.views import memory_order, rebased, reshape
from onnxide.kernels.attention.fused import attention_kernel
from onnxide.kernels.conv.convolution import conv_kernel
from onnxide.kernels.conv.winograd import winograd_kernel
from onnxide.kernels.matmul.product import matmul_kernel
from onnxide.kernels.movement.rearrange import pad_kernel, pick_kernel
from onnxide.kernels.quant.integer_conv import byte_conv_kernel
from onnxide.kernels.quant.integer_matmul import byte_matmul_kernel
from onnxide.kernels.quant.nbits import block_matmul_kernel
from onnxide.kernels.reduce.planes import group_norm_kernel
from onnxide.kernels.reduce.rows import norm_kernel, reduce_kernel, softmax_kernel

KERNELS: dict[type, Callable[[Any], Tensor]] = {
    primitives.Attention: attention_kernel,
    primitives.BlockMatMul: block_matmul_kernel,
    primitives.ByteConv: byte_conv_kernel,
    primitives.ByteMatMul: byte_matmul_kernel,
    primitives.Conv: conv_kernel,
    primitives.GroupNorm: group_norm_kernel,
    primitives.MatMul: matmul_kernel,
    primitives.Norm: norm_kernel,
    primitives.Pad: pad_kernel,
    primitives.Pick: pick_kernel,
    primitives.Reduce: reduce_kernel,
    primitives.Softmax: softmax_kernel,
    primitives.WinogradConv: winograd_kernel,
}
"""Each gives its primitive's elements in row-major order, from kernels and no primitive."""


def select_kernels(
    roots: Iterable[Tensor], replacements: Mapping[Lazy, Tensor]
) -> dict[Tensor, Tensor]:
    """For each of `roots`, the same value in a graph that has only what shaders can do.

    All but its constants are new vertices, made in the order of the old ones: the order to run in.
    """
    roots, made = list(roots), _Selected(replacements)
    needed: set[Lazy] = set(roots)
    stack: list[Lazy] = list(roots)
    while stack:
        x = stack.pop()
        for operand in (replacements[x],) if x in replacements else x.operands:
            if operand not in needed:
                needed.add(operand)
                stack.append(operand)
    in_order = {x: made[x] for x in sorted(needed, key=attrgetter("id"))}
    return {root: in_order[root] for root in roots}


class _Selected(dict[Lazy, Any]):
    """What stands for each vertex, made when it is first looked up."""

    def __init__(self, replacements: Mapping[Lazy, Tensor]) -> None:
        self._replacements = replacements

    def __missing__(self, x: Lazy) -> Any:
        found, new = x, self.__getitem__
        if x in self._replacements:
            found = self[self._replacements[x]]
        elif x.operands:
            operands = tuple(map(new, x.operands))
            current().act_for(x.origin)
            if not x.constant:
                found = _remade(x, operands, new)
            elif type(x) is Computed or operands != x.operands:
                found = intern((x, operands), _remade, x, operands, new)
        self[x] = found
        return found


def _remade(x: Lazy, operands: tuple[Any, ...], new: Callable[[Lazy], Any]) -> Lazy:
    if type(x) is View:
        return rebased(x, operands[0])
    if type(x) is Elementwise:
        # A rewrite may have left an operand transposed, and then the work follows its order.
        for i, now in enumerate(operands):
            if type(now) is View and memory_order(now) and not memory_order(x.operands[i]):
                return call(x.function, x.dtype, operands, x.cost)
        return Elementwise(x.function, x.dtype, operands, x.cost)
    if isinstance(x, Computed):
        return reshape(KERNELS[type(x.op)](substituted(x.op, new)), x.shape)
    if isinstance(x, Element):
        params = substituted(x.params, new)
        return Element(x.template, x.shape, x.dtype, params, x.axes, x.cost, x.wide)
    if isinstance(x, Kernel):
        return Kernel(x.outputs, *substituted((x.passes, x.rows), new))
    if isinstance(x, Result):
        result: Lazy = new(x.kernel).results[x.kernel.results.index(x)]
        return result
    if isinstance(x, Alias):
        return Alias(storage_root(new(x.base)), x.shape, x.dtype)
    assert isinstance(x, Append)
    return Append(storage_root(new(x.head)), new(x.tail), x.shape)
