"""Activations that take parameters or a second operand. The plain ones are in `elementwise`."""

from __future__ import annotations

import math

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir.elementwise import apply, cast, where
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import all_of, divides, equal
from onnxide.ir.views import broadcast_to, narrow, reshape
from onnxide.ops.elementwise import require_one_type
from onnxide.ops.registry import op

MICROSOFT = "com.microsoft"


@op()
def LeakyRelu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return apply("prelu", x, alpha)


@op(since=7)
def PRelu(x: Tensor, slope: Tensor) -> Tensor:
    require_one_type(x, slope)
    return apply("prelu", x, slope)


@op()
def ThresholdedRelu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(apply("greater", x, alpha), x, 0)


@op()
def Elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return apply("elu", x, alpha)


@op(since=6)
def Selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return apply("mul", apply("elu", x, alpha), gamma)


@op(since=12)
def Celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return apply("celu", x, alpha)


@op()
def HardSigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return apply("hard_sigmoid", x, alpha, beta)


@op(since=24)
def Swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return apply("swish", x, alpha)


@op(since=20)
def Gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ModelError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


@op(since=9)
def Shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    if x.dtype.is_float:
        above = where(apply("greater", x, lambd), apply("sub", x, bias), 0)
        return where(apply("less", x, -lambd), apply("add", x, bias), above)
    require(math.isfinite(lambd) and abs(bias) < 2**63, "bias or lambd is too large for integers")
    # Integers stay integers throughout: float32 would lose their low bits.
    wide = x if x.dtype.bits == 64 else cast(x, dtypes.INT64)
    above = where(_exceeds(wide, math.floor(lambd)), _add_truncating(wide, -bias), 0)
    not_below = _exceeds(wide, math.ceil(-lambd) - 1)
    return cast(where(not_below, above, _add_truncating(wide, bias)), x.dtype)


def _exceeds(x: Tensor, threshold: int) -> Tensor:
    least = -(2**63) if x.dtype.is_signed else 0
    if threshold < least:
        return apply("greater_equal", x, least)
    return apply("greater", x, min(threshold, least + 2**64 - 1))


def _add_truncating(x: Tensor, amount: float) -> Tensor:
    below = math.floor(amount)
    floored = apply("sub" if below < 0 else "add", x, abs(below))
    if below == amount:
        return floored
    return where(_exceeds(x, -below - 1), floored, apply("add", floored, 1))


def _gate(gate: Tensor, value: Tensor) -> Tensor:
    require_one_type(gate, value)
    same = gate.rank == value.rank and all_of(*map(equal, gate.shape, value.shape))
    require(same, f"the gate and the value must have one shape, not {gate} and {value}")
    return apply("mul", gate, value)


@op(since=28)
def SwiGLU(gate: Tensor, value: Tensor, *, alpha: float = 1.0) -> Tensor:
    return _gate(Swish(gate, alpha=alpha), value)


@op(since=29)
def GeGLU(gate: Tensor, value: Tensor, *, approximate: str = "none") -> Tensor:
    return _gate(Gelu(gate, approximate=approximate), value)


def _add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    require_one_type(x, bias)
    fits = bias.rank == 1 and x.rank > 0 and equal(bias.size, x.shape[-1])
    require(fits, f"the bias {bias} does not match the last axis of {x}")
    return apply("add", x, bias)


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    require(x.rank > 0 and divides(2, x.shape[-1]), f"the last axis of {x} must be even")
    half = x.shape[-1] // 2
    return narrow(x, -1, 0, half), narrow(x, -1, half, half)


@op(domain=MICROSOFT, name="Gelu")
def ExactGelu(x: Tensor) -> Tensor:
    return apply("gelu", x)


@op(domain=MICROSOFT)
def BiasGelu(x: Tensor, bias: Tensor) -> Tensor:
    return apply("gelu", _add_bias(x, bias))


@op(domain=MICROSOFT)
def FastGelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return apply("gelu_tanh", _add_bias(x, bias))


@op(domain=MICROSOFT)
def QuickGelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return apply("swish", x, alpha)


@op(domain=MICROSOFT)
def BiasSplitGelu(x: Tensor, bias: Tensor) -> Tensor:
    value, gate = _halves(_add_bias(x, bias))
    return apply("mul", value, apply("gelu", gate))


@op(domain=MICROSOFT)
def BiasAdd(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    require_one_type(x, skip)
    return apply("add", _add_bias(x, bias), broadcast_to(skip, x.shape))


@op(domain=MICROSOFT)
def ScaledSiLU(x: Tensor, scale: Tensor | None = None, *, alpha: float = 1.0) -> Tensor:
    return apply("swish", apply("mul", x, alpha if scale is None else reshape(scale, ())), 1.0)


@op(domain=MICROSOFT, name="SwiGLU")
def ClampedSwiGLU(
    gate: Tensor,
    value: Tensor | None = None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    limit: float = 0.0,
    round_activation: int = 0,
) -> Tensor:
    if value is None:
        gate, value = _halves(gate)
    if limit > 0:
        gate, value = apply("min", gate, limit), apply("max", apply("min", value, limit), -limit)
    gate = apply("swish", gate, activation_alpha)
    if round_activation:
        gate = cast(cast(gate, dtypes.FLOAT32), gate.dtype)
    return _gate(gate, apply("add", value, activation_beta) if activation_beta else value)
