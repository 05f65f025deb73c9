"""How Python describes the shaders behind a tensor: templates and their parameters.

A parameter of a template is one of:

- a `Tensor`, or `once(x)` or `vector(x)`: an operand to read, with whatever fuses into it;
- an `Output`, or `output.target(...)`: something to write;
- `u32(n)`, `i32(n)` or `f32(x)`: a uniform;
- a `Fault`: a statement that makes the run raise;
- a list or tuple of these;
- any other hashable value, which is part of the shader's text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

from onnxide.compiler.context import current, options
from onnxide.compiler.sizes import Expr, Real, Shape, Size, ceil_div, whole
from onnxide.compiler.tensor import Lazy, Tensor, intern, is_static
from onnxide.compiler.views import inverse, permute
from onnxide.dtypes import DType
from onnxide.errors import UnsupportedError


@dataclass(frozen=True)
class Number:
    """A uniform: its WGSL type and its bits."""

    type: str
    bits: Size


@overload
def u32(value: Size) -> Number: ...
@overload
def u32(value: Sequence[Size]) -> tuple[Number, ...]: ...
def u32(value: Size | Sequence[Size]) -> Number | tuple[Number, ...]:
    return tuple(map(u32, value)) if isinstance(value, Sequence) else Number("u32", value)


@overload
def i32(value: Size) -> Number: ...
@overload
def i32(value: Sequence[Size]) -> tuple[Number, ...]: ...
def i32(value: Size | Sequence[Size]) -> Number | tuple[Number, ...]:
    return tuple(map(i32, value)) if isinstance(value, Sequence) else Number("i32", value)


@overload
def f32(value: Real) -> Number: ...
@overload
def f32(value: Sequence[Real]) -> tuple[Number, ...]: ...
def f32(value: Real | Sequence[Real]) -> Number | tuple[Number, ...]:
    if isinstance(value, Sequence):
        return tuple(map(f32, value))
    return Number("f32", whole("bits32", value))


@dataclass(frozen=True)
class Reading:
    tensor: Tensor
    lanes: int = 1
    reread: bool = True
    """Whether the shader reads an element many times, so that costly work must not fuse in."""


def once(x: Tensor) -> Reading:
    """An operand whose elements are read about once: anything may fuse into the read."""
    return Reading(x, reread=False)


def vector(x: Tensor, lanes: int = 4, *, reread: bool = True) -> Reading:
    """An operand read as a `vec4` along its last axis, or as a scalar if `lanes` is 1.

    With four lanes the last extent and the last coordinate must be multiples of 4.
    """
    return Reading(x, lanes, reread)


class Fault:
    """A statement that makes the run raise, naming the node and `message`."""

    def __init__(self, message: str) -> None:
        self.subject = current().subject
        self.message = message


class Output:
    """A buffer that a kernel writes. One that `launch` does not return is scratch space.

    With `fuse`, the passes promise to write each element exactly once and never to read it, so
    that element-wise work can be done on the way out. `zeroed` clears it before the first pass.
    """

    def __init__(
        self, shape: Sequence[Size], dtype: DType, *, fuse: bool = True, zeroed: bool = False
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.fuse = fuse and not zeroed
        self.zeroed = zeroed

    def target(
        self,
        shape: Sequence[Size] | None = None,
        lanes: int = 1,
        *,
        atomic: bool = False,
        words: bool = False,
    ) -> Target:
        """How one pass sees it: reshaped, four at a time, as atomic words, or as plain words."""
        return Target(self, self.shape if shape is None else tuple(shape), lanes, atomic, words)


@dataclass(frozen=True)
class Target:
    output: Output
    shape: Shape
    lanes: int = 1
    atomic: bool = False
    words: bool = False


class Pass(NamedTuple):
    """One dispatch of a template that extends kernel.wgsl."""

    template: str
    groups: Size
    """The number of workgroups. The executor skips a dispatch of none."""
    threads: int
    params: dict[str, Any]
    when: Size = 1
    """A condition, for a kernel with variants. A variant is compiled when it first runs."""
    bake: bool = False
    """Write fixed sizes into the text: faster code, but a pipeline for each shape."""
    work: Size = 0
    """Arithmetic operations in all, if far more than the threads. It bounds a submit."""


def worth_baking(work: Size) -> bool:
    """Whether fixed sizes repay a pipeline of their own. Tiny problems share one instead."""
    return isinstance(work, Expr) or work >= 1 << 18


def each(template: str, count: Size, /, when: Size = 1, **params: Any) -> Pass:
    """A pass of `count` independent threads, for a template that extends per_thread.wgsl."""
    threads = options().threads
    return Pass(template, ceil_div(count, threads), threads, {"count": u32(count), **params}, when)


def flatten(params: Any) -> list[Any]:
    items = []
    for param in params:
        if isinstance(param, (list, tuple)):
            items += flatten(param)
        else:
            items.append(param)
    return items


class Shaded(Lazy):
    """A vertex that renders a template."""

    operands: tuple[Tensor, ...]
    reread: dict[Tensor, bool]
    faults: bool

    def _scan(self, params: Any) -> bool:
        """Find the operands. Gives whether everything is the same in every run."""
        self.reread, self.faults, static = {}, False, True
        for param in flatten(params):
            if isinstance(param, Tensor):
                self.reread[param] = True
            elif isinstance(param, Reading):
                self.reread[param.tensor] = param.reread or self.reread.get(param.tensor, False)
            elif isinstance(param, Number):
                static = static and not isinstance(param.bits, Expr)
            elif isinstance(param, (Output, Target)):
                static = static and is_static(param.shape)
            elif isinstance(param, Fault):
                self.faults = True
        for operand in self.reread:
            _check_storable(operand.dtype)
        return static and not self.faults and all(x.constant for x in self.reread)


def _check_storable(dtype: DType) -> None:
    if not dtype.kind:
        raise UnsupportedError(f"{dtype} tensors cannot be held on the GPU")


class Element(Tensor, Shaded):
    """A tensor whose template computes any one element. It can fuse into its consumer."""

    operands: tuple[Tensor, ...]

    def __init__(
        self,
        template: str,
        shape: Shape,
        dtype: DType,
        params: dict[str, Any],
        axes: tuple[int, ...],
        cost: int,
    ) -> None:
        constant = self._scan(params.values())
        super().__init__(shape, dtype, tuple(self.reread), constant)
        self.template = template
        self.params = params
        self.axes = axes
        """For each coordinate that the template sees, the axis of this tensor that gives it."""
        self.cost = cost


class Kernel(Shaded):
    def __init__(self, outputs: Sequence[Output], passes: Sequence[Pass]) -> None:
        constant = self._scan([list(each.params.values()) for each in passes])
        constant = constant and all(is_static((each.groups, each.when)) for each in passes)
        super().__init__(tuple(self.reread), constant)
        self.outputs = outputs
        self.passes = passes
        self.results = [Result(self, output) for output in outputs]


class Result(Tensor):
    def __init__(self, kernel: Kernel, output: Output) -> None:
        super().__init__(output.shape, output.dtype, (kernel,), kernel.constant)
        self.kernel = kernel
        self.output = output


def _frozen(value: Any, outputs: dict[Output, int]) -> Any:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, (list, tuple)):
        return tuple([_frozen(item, outputs) for item in value])
    if isinstance(value, Target):
        return _frozen(value.output, outputs), value.shape, value.lanes, value.atomic, value.words
    if isinstance(value, Output):
        return outputs.setdefault(value, len(outputs)), value.shape, value.dtype
    return value


def per_element(
    template: str,
    shape: Sequence[Size],
    dtype: DType,
    /,
    *,
    cost: int = 4,
    order: Sequence[int] | None = None,
    **params: Any,
) -> Tensor:
    """A tensor computed by a template that extends per_element.wgsl.

    `cost` is about the instructions an element takes; up to 2 it is recomputed freely. `order`
    lists the axes from outermost to innermost in memory: pass `memory_order(x)` to follow `x`.
    """
    _check_storable(dtype)
    axes = inverse(order) if order else tuple(range(len(shape)))
    stored = tuple(shape[axis] for axis in order) if order else tuple(shape)
    key = (template, stored, dtype, axes, _frozen(params, {}))
    result = intern(key, lambda: Element(template, stored, dtype, params, axes, cost))
    return permute(result, axes) if order else result


def launch_many(outputs: Sequence[Output], *passes: Pass) -> list[Tensor]:
    """The tensors that `passes`, run in order, leave in `outputs`."""
    for output in outputs:
        _check_storable(output.dtype)
    kernel = Kernel(outputs, [each for each in passes if each.when != 0 and each.groups != 0])
    if kernel.constant:
        fresh = kernel
        kernel = intern(_frozen((outputs, passes), {}), lambda: fresh)
    return list(kernel.results)


def launch(output: Output, *passes: Pass) -> Tensor:
    return launch_many([output], *passes)[0]
