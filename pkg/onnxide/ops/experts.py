"""onnxruntime's mixtures of experts, with plain and with quantised weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import once, per_element
from onnxide.errors import ModelError, UnsupportedError
from onnxide.ir.elementwise import apply, cast, retype
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size, product
from onnxide.ir.views import narrow, permute, reinterpret, reshape
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.experts.product import Codes, choose, expert_product
from onnxide.kernels.experts.routing import mix, route
from onnxide.kernels.quant.linear import dequantize, spread
from onnxide.kernels.quant.nbits import CODES
from onnxide.ops.registry import op

_PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: apply("relu", x),
    "relu2": lambda x: apply("mul", apply("relu", x), apply("relu", x)),
    "gelu": lambda x: apply("gelu_tanh", x),
    "silu": lambda x: apply("swish", x, 1.0),
    "identity": lambda x: x,
}


class _Layer(NamedTuple):
    weights: Callable[[int, int], Tensor | Codes]
    """Gives the matrices, from the number of experts and the length of a row."""
    bias: Tensor | None


class _Activation(NamedTuple):
    kind: str
    alpha: float
    beta: float
    fusion: int
    limit: float | None
    limits_after: int

    def __call__(self, x: Tensor, up: Tensor | None) -> Tensor:
        """`up` is the result of a third layer. Without one, a gated unit finds it within `x`."""
        require_choice("activation_type", self.kind, (*_PLAIN, "swiglu", "geglu"))
        if self.kind in _PLAIN:
            return _PLAIN[self.kind](x) if up is None else apply("mul", _PLAIN[self.kind](x), up)
        if up is None:
            require(self.fusion in (1, 2), f"{self.kind} needs fc3, or a swiglu_fusion of 1 or 2")
            half = x.shape[1] // 2
            require(2 * half == x.shape[1], "fc1 must have as many gates as values")
            gap, step = (1, 2) if self.fusion == 1 else (half, 1)
            x, up = (narrow(x, 1, start, half, step) for start in (0, gap))
        if self.kind == "geglu":
            return apply("mul", apply("gelu_tanh", x), up)
        if self.limit is not None:
            up = apply("max", apply("min", up, self.limit), -self.limit)
        if self.limit is None:
            gate = apply("swish", x, self.alpha)
        elif self.limits_after:
            gate = apply("min", apply("swish", x, self.alpha), self.limit)
        else:
            gate = apply("swish", apply("min", x, self.limit), self.alpha)
        return apply("mul", gate, apply("add", up, self.beta) if self.beta else up)


def _mixture(
    x: Tensor,
    logits: Tensor,
    layers: tuple[_Layer, _Layer, _Layer | None],
    activation: _Activation,
    count: int,
    **routing: Any,
) -> Tensor:
    require_float32(x, logits)
    require(
        x.rank in (2, 3) and logits.rank == 2, "the input's rank must be 2 or 3, the router's 2"
    )
    tokens, experts = product(x.shape[:-1]), specialize(logits.shape[1], "it counts the experts")
    require(0 < count <= experts, f"cannot choose {count} of {experts} experts")
    logits = shaped("router_probs", logits, (tokens, experts))
    chosen, weights = route(logits, experts, count, **routing)
    choice = choose(reshape(chosen, (tokens * count,)), experts)

    def through(layer: _Layer, a: Tensor, sharing: int) -> Tensor:
        k = specialize(a.shape[1], "the weights fix it")
        matrices = layer.weights(experts, k)
        n = (matrices.words if isinstance(matrices, Codes) else matrices).shape[1]
        require(k > 0 and n != 0, "an expert's matrix is empty")
        bias = layer.bias and shaped("a bias", layer.bias, (experts, n))
        return expert_product(a, matrices, choice, bias, sharing)

    first, second, third = layers
    rows = reshape(x, (tokens, x.shape[-1]))
    inner = activation(through(first, rows, count), third and through(third, rows, count))
    results = shaped("fc2's result", through(second, inner, 1), (tokens * count, x.shape[-1]))
    y = mix(reshape(results, (tokens, count, x.shape[-1])), weights)
    return retype(reshape(y, x.shape), x.dtype)


def _stacked(weights: Tensor, experts: int, width: int) -> Tensor:
    require(weights.rank == 3, f"the weights of experts must have rank 3, not {weights.rank}")
    n = specialize(weights.shape[1], "the loops over N are fixed")
    return shaped("a tensor of weights", weights, (experts, n, width))


@op(domain="com.microsoft")
def MoE(
    x: Tensor,
    router_probs: Tensor,
    fc1_weights: Tensor,
    fc1_bias: Tensor | None = None,
    fc2_weights: Tensor | None = None,
    fc2_bias: Tensor | None = None,
    fc3_weights: Tensor | None = None,
    fc3_bias: Tensor | None = None,
    *,
    k: int = 1,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: str = "relu",
    normalize_routing_weights: int = 0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
) -> Tensor:
    del use_sparse_mixer  # It does not change onnxruntime's result.
    if fc2_weights is None:
        raise ModelError("the input fc2_experts_weights is missing")
    require_float32(fc1_weights, fc2_weights, fc3_weights)

    def layer(weights: Tensor, bias: Tensor | None) -> _Layer:
        return _Layer(lambda experts, width: _stacked(weights, experts, width), bias)

    third = layer(fc3_weights, fc3_bias) if fc3_weights else None
    layers = layer(fc1_weights, fc1_bias), layer(fc2_weights, fc2_bias), third
    limits = swiglu_limit, swiglu_limit_after_activation
    unit = _Activation(activation_type, activation_alpha, activation_beta, swiglu_fusion, *limits)
    return _mixture(x, router_probs, layers, unit, k, normalised=bool(normalize_routing_weights))


@op(domain="com.microsoft")
def QMoE(
    x: Tensor,
    router_probs: Tensor,
    fc1_weights: Tensor,
    fc1_scales: Tensor | None = None,
    fc1_bias: Tensor | None = None,
    fc2_weights: Tensor | None = None,
    fc2_scales: Tensor | None = None,
    fc2_bias: Tensor | None = None,
    fc3_weights: Tensor | None = None,
    fc3_scales: Tensor | None = None,
    fc3_bias: Tensor | None = None,
    fc1_zero_points: Tensor | None = None,
    fc2_zero_points: Tensor | None = None,
    fc3_zero_points: Tensor | None = None,
    router_weights: Tensor | None = None,
    fc1_global_scale: Tensor | None = None,
    fc2_global_scale: Tensor | None = None,
    *activation_scales: Tensor | None,
    k: int = 1,
    accuracy_level: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: str = "relu",
    block_size: int = 0,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    normalize_routing_weights: int = 0,
    quant_type: str = "int",
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
    weights_prepacked: int = -1,
) -> Tensor:
    """Activations stay float32, which meets every `accuracy_level` and needs no scales for them."""
    del accuracy_level, activation_scales, use_sparse_mixer
    if fc2_weights is None:
        raise ModelError("the input fc2_experts_weights is missing")
    require_choice("quant_type", quant_type, ("int", "fp4", "nvfp4", "fp8", "wfp4afp8"))
    if weights_prepacked == 1 and quant_type in ("int", "nvfp4"):
        raise UnsupportedError("the weights are prepacked for another runtime's kernels")

    def layer(
        weights: Tensor,
        scales: Tensor | None,
        bias: Tensor | None,
        zeros: Tensor | None,
        overall: Tensor | None,
        bits: int,
    ) -> _Layer:
        def matrices(experts: int, width: int) -> Tensor | Codes:
            if quant_type != "int":
                return _floats(weights, scales, overall, quant_type, block_size, experts, width)
            size = bits or expert_weight_bits
            return _integers(weights, scales, zeros, size, block_size, experts, width)

        return _Layer(matrices, bias)

    first = fc1_scales, fc1_bias, fc1_zero_points, fc1_global_scale, fc1_expert_weight_bits
    second = fc2_scales, fc2_bias, fc2_zero_points, fc2_global_scale, fc2_expert_weight_bits
    third = fc3_scales, fc3_bias, fc3_zero_points, fc1_global_scale, fc3_expert_weight_bits
    layers = (
        layer(fc1_weights, *first),
        layer(fc2_weights, *second),
        layer(fc3_weights, *third) if fc3_weights else None,
    )
    limits = swiglu_limit, swiglu_limit_after_activation
    unit = _Activation(activation_type, activation_alpha, activation_beta, swiglu_fusion, *limits)
    shares = router_weights and shaped("router_weights", router_weights, router_probs.shape)
    # onnxruntime takes this operator's softmax over the chosen experts, whatever the attribute.
    normalised = bool(normalize_routing_weights) or shares is None
    return _mixture(x, router_probs, layers, unit, k, normalised=normalised, shares=shares)


def _fields(packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` codes of each row of bytes."""
    shape = (*packed.shape[:-1], count)
    if bits not in CODES:
        return per_element(
            "experts/bit_fields.wgsl", shape, packed.dtype, bytes=once(packed), bits=bits
        )
    whole = reinterpret(packed, CODES[bits], (*shape[:-1], packed.shape[-1] * (8 // bits)))
    return narrow(whole, -1, 0, count)


def _integers(
    packed: Tensor,
    scales: Tensor | None,
    zeros: Tensor | None,
    bits: int,
    block_size: int,
    experts: int,
    k: int,
) -> Tensor | Codes:
    require(bits in (2, 3, 4, 8), f"weights must have 2, 3, 4 or 8 bits, not {bits}")
    require(packed.dtype is dtypes.UINT8, f"integer weights must be uint8, not {packed.dtype}")
    if scales is None or scales.rank not in (2, 3):
        raise ModelError("integer weights need scales of rank 2 or 3")
    packed = _stacked(packed, experts, -(-k * bits // 8))
    n = packed.shape[1]
    blocks = specialize(scales.shape[2], "it gives the size of a block") if scales.rank == 3 else 1
    block_size = k if blocks == 1 else block_size or k // max(blocks, 1)
    require(block_size > 0 and blocks == -(-k // block_size), f"{blocks} blocks do not cover {k}")
    if zeros is not None:
        # Each row starts on a byte of its own; or, with no blocks, each expert does.
        lead, count = ((experts, n), blocks) if zeros.rank == 3 else ((experts,), n * blocks)
        zeros = shaped("a tensor of zero points", zeros, (*lead, (count * bits + 7) // 8))
        zeros = reshape(_fields(zeros, bits, count), (experts, n, blocks))
    scales = reshape(scales, (experts, n, blocks))
    if bits in CODES and k * bits % 32 == block_size * bits % 32 == 0:
        words = reinterpret(packed, dtypes.UINT32, (experts, n, k * bits // 32))
        return Codes(words, bits, block_size, scales, zeros)
    codes = _fields(packed, bits, k)
    zero = zeros and spread(zeros, codes.shape, 2, block_size)
    middle = literal(1 << (bits - 1), dtypes.UINT8)
    return dequantize(codes, spread(scales, codes.shape, 2, block_size), zero or middle)


def _floats(
    packed: Tensor,
    scales: Tensor | None,
    overall: Tensor | None,
    kind: str,
    block_size: int,
    experts: int,
    k: int,
) -> Tensor:
    """8-bit floats lie by row, with a scale for each square block. 4-bit floats lie by column."""
    require(packed.rank == 3, f"the weights of experts must have rank 3, not {packed.rank}")
    if kind == "fp8":
        require(packed.dtype is dtypes.FLOAT8_E4M3FN, f"fp8 weights cannot be {packed.dtype}")
        codes = _stacked(packed, experts, k)
        if block_size > 0 and scales is not None and scales.rank == 3:
            by_row = spread(scales, (*codes.shape[:2], scales.shape[2]), 1, block_size)
            return dequantize(codes, spread(by_row, codes.shape, 2, block_size), None)
        require(block_size <= 0, "fp8 weights in blocks need scales of rank 3")
        values = cast(codes, dtypes.FLOAT32)
    else:
        require(packed.dtype is dtypes.UINT8, f"fp4 weights must be uint8, not {packed.dtype}")
        if scales is None:
            raise ModelError("fp4 weights need scales")
        n = 2 * specialize(packed.shape[2], "the loops over N are fixed")
        packed = shaped("a tensor of weights", packed, (experts, k, n // 2))
        codes = permute(reinterpret(packed, dtypes.FLOAT4_E2M1FN, (experts, k, n)), (0, 2, 1))
        values = dequantize(
            codes, spread(scales, codes.shape, 2, 16 if kind == "nvfp4" else 32), None
        )
    if overall is None:
        raise ModelError(f"{kind} weights need a global scale for each expert")
    return apply("mul", values, reshape(overall, (experts, 1, 1)))
