"""The short convolution of hybrid decoders, which carries its last inputs from step to step."""

from __future__ import annotations

from onnxide import dtypes
from onnxide.codegen.dispatch import per_element, u32
from onnxide.errors import UnsupportedError
from onnxide.ir.elementwise import apply, full, where
from onnxide.ir.guards import require, specialize
from onnxide.ir.nodes import Tensor, literal
from onnxide.ir.symbolic import Size, less, less_equal, maximum, minimum, product
from onnxide.ir.views import move_axis, narrow, permute, reshape, unsqueeze
from onnxide.kernels.checks import require_choice, require_float32, shaped
from onnxide.kernels.movement.rearrange import checked_shape, concat, pad
from onnxide.ops.linear_attention import latest_state
from onnxide.ops.registry import op


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    past: Tensor | None,
    activation: str,
    dilation: int,
    held: int = 0,
) -> tuple[Tensor, Tensor]:
    """The result, and the state followed by `x`. A state holds `held` positions, or just enough."""
    require_choice("activation", activation, ("none", "silu", "swish"))
    require(x.rank == weight.rank == 3, "the input and the weight must have rank 3")
    require_float32(x, weight)
    taps, channels = specialize(weight.shape[2], "the taps are unrolled"), x.shape[1]
    require(taps > 0 and dilation > 0, "the kernel and the dilation must be positive")
    reach = (taps - 1) * dilation
    require(not held or held >= reach, f"a state of {held} is shorter than the kernel's {reach}")
    state = checked_shape((*x.shape[:2], held or reach), x.dtype)
    past = past and shaped("past_state", past, state)
    # Channels lie innermost, as the products on either side have them.
    y = per_element(
        "conv/causal.wgsl",
        x.shape,
        x.dtype,
        cost=4 * min(taps, 8),
        order=(0, 2, 1),
        x=x,
        past=past if reach else None,
        weight=reshape(shaped("weight", weight, (channels, 1, taps)), (channels, taps)),
        taps=taps,
        dilation=u32(min(dilation, reach)),
    )
    if bias is not None:
        y = apply("add", y, unsqueeze(shaped("bias", bias, (channels,)), 1))
    joined = concat([past or full(state, 0, x.dtype), x], 2)
    return y if activation == "none" else apply("swish", y, 1.0), joined


def _state_after(joined: Tensor, length: Size, tokens: Size) -> Tensor:
    return narrow(joined, 2, tokens, joined.shape[2] - length)


@op(since=27)
def CausalConvWithState(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    y, joined = _convolve(x, weight, bias, past_state, activation, dilation)
    return y, _state_after(joined, x.shape[2], x.shape[2])


@op(domain="com.microsoft", name="CausalConvWithState")
def MicrosoftCausalConvWithState(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    input_channel_offset: int = 0,
    input_channels: int = 0,
    ndim: int = 1,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    state_window: int = 0,
) -> tuple[Tensor, ...]:
    if ndim != 1:
        raise UnsupportedError("only ndim = 1 is defined: onnxruntime runs no other")
    require(x.rank >= 3, "the input must have a batch, channels and positions")
    if input_channels or input_channel_offset:
        count = input_channels or x.shape[2] - input_channel_offset
        within = less_equal(input_channel_offset + count, x.shape[2])
        require(channels_last and input_channel_offset >= 0 and within, "no such channels to take")
        x = narrow(x, 2, input_channel_offset, count)
    shape, past = x.shape, latest_state(past_state, state_window)
    state_last = channels_last if state_channels_last < 0 else state_channels_last
    trailing = shape[2:] if channels_last else shape[1:2]

    def inward(x: Tensor) -> Tensor:
        return permute(reshape(x, (*x.shape[:2], product(x.shape[2:]))), (0, 2, 1))

    def outward(x: Tensor) -> Tensor:
        return reshape(move_axis(x, 2, 1), (x.shape[0], x.shape[2], *trailing))

    rows = inward(x) if channels_last else x
    past = inward(past) if past and state_last else past
    y, joined = _convolve(rows, weight, bias, past, activation, dilation, state_length)
    length = rows.shape[2]

    def state(back: int) -> Tensor:
        after = _state_after(joined, length, maximum(length - back, 0))
        return outward(after) if state_last else after

    present = state(0)
    if state_window:
        slots = [
            where(literal(less(back, length), dtypes.BOOL), unsqueeze(state(back), 0), 0.0)
            for back in reversed(range(state_window))
        ]
        present = concat(slots, 0)
    results = (outward(y) if channels_last else y, present)
    if not state_update_capacity:
        return results
    kept = minimum(length, state_update_capacity)
    first = permute(narrow(rows, 2, 0, kept), (0, 2, 1))
    return *results, pad(first, (0, 0, 0), (0, state_update_capacity - kept, 0))
