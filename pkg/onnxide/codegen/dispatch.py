"""How Python describes the shaders behind a tensor: templates and their parameters.

A parameter of a template is one of:

- a `Tensor`, or `once(x)` or `vector(x)`: an operand to read, with whatever fuses into it;
- an `Output`, or `output.target(...)`: something to write;
- `u32(n)`, `i32(n)` or `f32(x)`: a uniform;
- a `Fault`: a statement that makes the run raise;
- a plain list or tuple of these;
- any other hashable value, which is part of the shader's text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, final, overload

from onnxide.dtypes import DType
from onnxide.errors import UnsupportedError
from onnxide.ir.context import current, target
from onnxide.ir.nodes import Lazy, Tensor, are_constant, count_of, intern, is_static
from onnxide.ir.symbolic import Expr, Real, Shape, Size, ceil_div, divides, memoised, whole
from onnxide.ir.tuning import Tile
from onnxide.ir.views import inverse, memory_order, permute


class Number(NamedTuple):
    """A uniform: its WGSL type and its bits."""

    type: str
    bits: Size


_number = memoised(Number)
PLAIN = frozenset([Number, int, bool, float, str, type(None), DType, Tile])
"""The usual types of the parameters that name no buffer, for walks to pass over quickly."""


def _numbers(type: str, value: Size | Sequence[Size]) -> Number | tuple[Number, ...]:
    # The test for an abstract class is slow, so the usual types go before it.
    if isinstance(value, (int, Expr)) or not isinstance(value, (tuple, list, Sequence)):
        return _number(type, value)
    return tuple([_number(type, item) for item in value])


@overload
def u32(value: Size) -> Number: ...
@overload
def u32(value: Sequence[Size]) -> tuple[Number, ...]: ...
def u32(value: Size | Sequence[Size]) -> Number | tuple[Number, ...]:
    return _numbers("u32", value)


@overload
def i32(value: Size) -> Number: ...
@overload
def i32(value: Sequence[Size]) -> tuple[Number, ...]: ...
def i32(value: Size | Sequence[Size]) -> Number | tuple[Number, ...]:
    return _numbers("i32", value)


@overload
def f32(value: Real) -> Number: ...
@overload
def f32(value: Sequence[Real]) -> tuple[Number, ...]: ...
def f32(value: Real | Sequence[Real]) -> Number | tuple[Number, ...]:
    if not isinstance(value, (float, int, Expr)) and isinstance(value, Sequence):
        return tuple(map(f32, value))
    return Number("f32", whole("bits32", value))


class Reading(NamedTuple):
    tensor: Tensor
    lanes: int = 1
    reread: bool = True
    """Whether the shader reads an element many times, so that costly work must not fuse in."""
    fetches: bool = False
    """Whether the shader loads long before it uses, and so would rather widen float16 later."""
    axes: tuple[int, ...] = ()
    """If the template sees it transposed: for each of its coordinates, the tensor's axis."""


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

    With `fuse`, the passes promise to write only final values and never to read them, so
    that element-wise work can be done on the way out. `zeroed` clears it before the first pass.
    """

    def __init__(
        self, shape: Sequence[Size], dtype: DType, *, fuse: bool = True, zeroed: bool = False
    ) -> None:
        self.shape = tuple(shape)
        self.size = count_of(self.shape)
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
    ) -> Writing:
        """How one pass sees it: reshaped, four at a time, as atomic words, or as plain words."""
        return Writing(self, self.shape if shape is None else tuple(shape), lanes, atomic, words)

    def source(self, lanes: int = 1) -> Writing:
        """For a pass that only reads what an earlier one has left in scratch space."""
        return Writing(self, self.shape, lanes, only_reads=True)


class Writing(NamedTuple):
    output: Output
    shape: Shape
    lanes: int = 1
    atomic: bool = False
    words: bool = False
    stores: bool = True
    returns: bool = False
    """Whether writing gives the value back, after the work that is fused into the write."""
    follows: bool = False
    """Whether writing also takes that of the target before, at the same place, as last argument."""
    only_reads: bool = False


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
    own: tuple[str, ...] = ()
    """If the template can do a second such pass as its `twin`: the parameters that may differ."""
    nodes: tuple[str, ...] = ()
    """Other nodes whose work it has taken over."""
    each_run: bool = False
    """Whether to do it in every run even if it reads only constants, and so to keep nothing."""
    rounds: Size = 1
    """How often it is dispatched. Each round sees what the last wrote, and does `work` again."""


class ByRows(NamedTuple):
    """Declares that each row of a kernel's result can be made apart, so that it can be chained."""

    result: Writing
    """As [rows, columns], four at a time."""
    rows: Size
    columns: int
    params: dict[str, Any]
    source: Tensor | None
    """The operand of which it needs only its own rows. Without one, it can only start a chain."""
    join: Callable[[Sequence[ByRows], Sequence[Writing]], Pass | None]
    """Gives the pass for a chain that starts with it, if one pays and the device allows it."""


def worth_baking(work: Size) -> bool:
    """Whether fixed sizes repay a pipeline of their own. Tiny problems share one instead."""
    return isinstance(work, Expr) or work >= 1 << 18


def each(template: str, count: Size, /, when: Size = 1, **params: Any) -> Pass:
    """A pass of `count` independent threads, for a template that extends per_thread.wgsl."""
    threads = target().threads
    return Pass(template, ceil_div(count, threads), threads, {"count": u32(count), **params}, when)


def flatten(params: Iterable[Any]) -> list[Any]:
    """Those that may name a buffer, also from within lists and tuples."""
    items = []
    for param in params:
        if type(param) not in PLAIN:
            items += flatten(param) if type(param) in (list, tuple) else [param]
    return items


def _are_static(params: Iterable[Any]) -> bool:
    """Whether all but the operands is the same in every run."""
    for param in params:
        kind = type(param)
        if kind is tuple or kind is list:
            static = _are_static(param)
        elif kind is Writing or kind is Output:
            static = is_static(param.shape)
        else:
            static = kind is not Fault and not (kind is Number and type(param.bits) is Expr)
        if not static:
            return False
    return True


class Shaded(Lazy):
    """A vertex that renders a template."""

    operands: tuple[Tensor, ...]
    reread: dict[Tensor, bool]

    def _scan(self, params: Iterable[Any]) -> list[Output]:
        """Note the operands. Gives the outputs."""
        written = []
        for param in params:
            if type(param) in PLAIN:
                continue
            kind = type(param)
            if kind is Reading:
                x = param.tensor
                self.reread[x] = param.reread or self.reread.get(x, False)
            elif kind is Writing:
                written.append(param.output)
            elif kind is tuple or kind is list:
                if not PLAIN.issuperset(map(type, param)):
                    written += self._scan(param)
            elif kind is Output:
                written.append(param)
            elif kind is Fault:
                self.faults = True
            elif isinstance(param, Tensor):
                self.reread[param] = True
        return written

    def _operands(self) -> tuple[Tensor, ...]:
        for operand in self.reread:
            _check_storable(operand.dtype)
        return tuple(self.reread)


def _check_storable(dtype: DType) -> None:
    if not dtype.kind:
        raise UnsupportedError(f"{dtype} tensors cannot be held on the GPU")


@final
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
        wide: bool,
    ) -> None:
        self.reread = {}
        self._scan(params.values())
        constant = are_constant(self.reread) and _are_static(params.values())
        super().__init__(shape, dtype, self._operands(), constant)
        self.template = template
        self.params = params
        self.axes = axes
        """For each coordinate that the template sees, the axis of this tensor that gives it."""
        self.cost = cost
        self.wide = wide


@final
class Kernel(Shaded):
    def __init__(
        self, outputs: Sequence[Output], passes: Sequence[Pass], rows: ByRows | None = None
    ) -> None:
        self.reread = {}
        self.written = [self._scan(step.params.values()) for step in passes]
        """The outputs and scratch space that each pass names."""
        constant = are_constant(self.reread) and all(
            is_static((x.groups, x.when)) and not x.each_run and _are_static(x.params.values())
            for x in passes
        )
        super().__init__(self._operands(), constant)
        self.outputs = outputs
        self.passes = passes
        self.rows = rows
        self.results = [Result(self, output) for output in outputs]


@final
class Result(Tensor):
    def __init__(self, kernel: Kernel, output: Output) -> None:
        super().__init__(output.shape, output.dtype, (kernel,), kernel.constant)
        self.kernel = kernel
        self.output = output


def _frozen(value: Any, outputs: dict[Output, int]) -> Any:
    kind = type(value)
    if kind is dict:
        return tuple(value), _frozen([*value.values()], outputs)
    if kind in (list, tuple, Pass, Writing):
        return tuple([_frozen(item, outputs) for item in value])
    if kind is Output:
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
    wide: bool = False,
    **params: Any,
) -> Tensor:
    """A tensor computed by a template that extends per_element.wgsl.

    `cost` is about the instructions an element takes; up to 2 it is recomputed freely. `order`
    lists the axes from outermost to innermost in memory: pass `memory_order(x)` to follow `x`.
    `wide` says that the template is also right for four neighbours along the innermost axis,
    which is a multiple of four, if each operand is read in that way. With `order` its one operand
    is `x`, which has the same axes.
    """
    _check_storable(dtype)
    axes = inverse(order) if order else tuple(range(len(shape)))
    stored = tuple(shape[axis] for axis in order) if order else tuple(shape)
    if wide and order:
        x = params["x"] if isinstance(params["x"], Reading) else Reading(params["x"])
        params["x"] = x._replace(tensor=permute(x.tensor, order), axes=axes)
    key = (template, stored, dtype, axes, _frozen(params, {}))
    result = intern(key, Element, template, stored, dtype, params, axes, cost, wide)
    return permute(result, axes) if order else result


def has_channel_quads(x: Tensor) -> bool:
    """Whether a template that treats each channel of the image `x` alike can be `wide`."""
    is_last = (memory_order(x) or (0,))[-1] == 1
    return is_last and x.dtype.kind == "f32" and divides(4, x.shape[1]) == 1


def launch_many(
    outputs: Sequence[Output], *passes: Pass, rows: ByRows | None = None
) -> list[Tensor]:
    """The tensors that `passes`, run in order, leave in `outputs`."""
    for output in outputs:
        _check_storable(output.dtype)
    kernel = Kernel(outputs, [each for each in passes if each.when != 0 and each.groups != 0], rows)
    if kernel.constant:
        fresh = kernel
        kernel = intern(_frozen((list(outputs), passes), {}), lambda: fresh)
    return list(kernel.results)


def launch(output: Output, *passes: Pass, rows: ByRows | None = None) -> Tensor:
    return launch_many([output], *passes, rows=rows)[0]
