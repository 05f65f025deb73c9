"""What onnxruntime's optimiser makes of a product or a convolution and its neighbours.

Each is taken apart again, since fusion here works on the parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from onnxide import dtypes
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, full
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import divides, maximum, product
from onnxide.ir.views import axis_index, move_axis, reshape
from onnxide.kernels.reduce.rows import softmax
from onnxide.ops import activation as activations
from onnxide.ops import experimental
from onnxide.ops.activation import MICROSOFT
from onnxide.ops.convolution import Conv
from onnxide.ops.matmul import FusedMatMul, Gemm, MatMul
from onnxide.ops.registry import HostInt, op

_PLAIN = {
    "Erf": "erf",
    "FastGelu": "gelu_tanh",
    "HardSwish": "hard_swish",
    "Mish": "mish",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Tanh": "tanh",
}
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    **{name: (partial(apply, function), ()) for name, function in _PLAIN.items()},
    "": (lambda x: x, ()),
    "Celu": (activations.Celu, ("alpha",)),
    "Elu": (activations.Elu, ("alpha",)),
    "Gelu": (lambda x, tanh=0: apply("gelu_tanh" if tanh else "gelu", x), ("tanh",)),
    "HardSigmoid": (activations.HardSigmoid, ("alpha", "beta")),
    "LeakyRelu": (activations.LeakyRelu, ("alpha",)),
    "ParametricSoftplus": (experimental.ParametricSoftplus, ("alpha", "beta")),
    "QuickGelu": (activations.QuickGelu, ("alpha",)),
    "ScaledTanh": (experimental.ScaledTanh, ("alpha", "beta")),
    "Selu": (activations.Selu, ("alpha", "gamma")),
    "Silu": (activations.Swish, ()),
    "Swish": (activations.Swish, ("alpha",)),
    "ThresholdedRelu": (activations.ThresholdedRelu, ("alpha",)),
}
"""Each with its parameters, in the order of `activation_params`."""


def activate(y: Tensor, name: str, listed: Sequence[float] = (), **named: float | None) -> Tensor:
    if name == "Clip":
        require(len(listed) == 2, "Clip takes two activation_params")
        return apply("min", apply("max", y, listed[0]), listed[1])
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not known")
    function, names = _ACTIVATIONS[name]
    given = named | dict(zip(names, listed, strict=False))
    return function(y, **{key: given[key] for key in names if given.get(key) is not None})


def _with_activation(name: str, product_of: Callable[..., Tensor]) -> None:
    @op(domain=MICROSOFT, name=name)
    def fused(
        a: Tensor,
        b: Tensor,
        c: Tensor | None = None,
        *,
        activation: str = "",
        activation_alpha: float | None = None,
        activation_beta: float | None = None,
        activation_gamma: float | None = None,
        activation_axis: int = -1,
        **attributes: Any,
    ) -> Tensor:
        require(c is None or product_of is Gemm, "expected two inputs")
        y = product_of(a, b, *filter(None, [c]), **attributes)
        if activation == "Softmax":
            return softmax(y, activation_axis)
        parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
        return activate(y, activation, (), **parameters)


_with_activation("FusedGemm", Gemm)
_with_activation("FusedMatMulActivation", FusedMatMul)
op(domain=MICROSOFT, name="TransposeMatMul")(FusedMatMul)


@op(domain=MICROSOFT)
def GemmFastGelu(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.FastGelu(MatMul(x, w), bias)


@op(domain=MICROSOFT)
def FusedConv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    y = Conv(x, w, bias, **attributes)
    y = y if residual is None else apply("add", y, residual)
    return activate(y, activation, activation_params)


def channels_first(x: Tensor) -> Tensor:
    require(x.rank >= 3, f"{x} needs a batch, a spatial and a channel axis")
    return move_axis(x, -1, 1)


@op(domain=MICROSOFT)
def NhwcConv(x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    return move_axis(Conv(channels_first(x), channels_first(w), bias, **attributes), 1, -1)


@op(domain=MICROSOFT)
def NhwcFusedConv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    """Unlike NhwcConv's, its weights keep the order of Conv."""
    y = move_axis(Conv(channels_first(x), w, bias, **attributes), 1, -1)
    y = y if residual is None else apply("add", y, residual)
    return activate(y, activation, activation_params)


@op(domain=MICROSOFT)
def BiasSoftmax(x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1) -> Tensor:
    """The bias has fewer rows, which are repeated one by one (inner) or all together."""
    axis = axis_index(axis, x.rank)
    rows, length = product(x.shape[:axis]), product(x.shape[axis:])
    own = bias.size // maximum(length, 1)
    require(divides(own, rows), f"the bias {bias} does not repeat to {x}")
    if is_inner_broadcast:
        scores, bias = reshape(x, (own, rows // own, length)), reshape(bias, (own, 1, length))
    else:
        scores, bias = reshape(x, (rows // own, own, length)), reshape(bias, (own, length))
    return reshape(softmax(apply("add", scores, bias), 2), x.shape)


@op(domain=MICROSOFT)
def BiasDropout(
    x: Tensor,
    bias: Tensor,
    residual: Tensor | None = None,
    ratio: Tensor | None = None,
    training_mode: HostInt = 0,
    *,
    seed: int = 0,
) -> tuple[Tensor, Tensor]:
    if training_mode:
        raise UnsupportedError("it drops elements only in training")
    y = apply("add", x, bias)
    return y if residual is None else apply("add", y, residual), full(y.shape, True, dtypes.BOOL)
