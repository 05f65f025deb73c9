"""Fast Fourier transforms of any length. A complex number is a last axis of two floats.

A length with small factors is transformed in workgroup memory. If it is too long for that, it is
seen as a matrix whose columns and then rows are transformed. Any other length becomes a
convolution, by Bluestein's method.
"""

from __future__ import annotations

import math

from onnxide import dtypes
from onnxide.codegen.dispatch import Output, Pass, f32, launch, once, per_element, u32
from onnxide.errors import LimitError
from onnxide.ir.context import target
from onnxide.ir.guards import decide, present
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import Expr, Size, all_of, ceil_div, less, less_equal, real
from onnxide.ir.views import broadcast_to, narrow, permute, reshape

# Even radices go last. The highest frequency of a real signal then meets no rounded root, and its
# imaginary part is exactly zero.
_RADICES = (13, 11, 7, 5, 3, 4, 2)
_MOST_STAGED = 2048
"""Complex numbers in a workgroup. More would leave room for too few workgroups at a time."""
_LONGEST = 1 << 27
"""The angles of longer transforms overflow `sin_cos_of_turn`."""


def complex_signal(x: Tensor, length: Size, *, mirror: bool = False) -> Tensor:
    """Rows of real or complex `x` as complex ones, cut or filled with zeros to `length`.

    With `mirror`, `x` is the lower half of a real signal's spectrum.
    """
    shape = (x.shape[0], length, 2)
    if x.shape == shape and not mirror:
        return x
    return per_element(
        "signal/complex_signal.wgsl", shape, dtypes.FLOAT32, x=once(x), mirror=mirror
    )


def transform(x: Tensor, bins: Size, *, inverse: bool = False) -> Tensor:
    """The first `bins` frequencies of each row of `x`, which is [rows, length, 2], in float32."""
    length = x.shape[1]
    if not decide(less_equal(length, _LONGEST)):
        raise LimitError(f"a Fourier transform of {length} points; the limit is {_LONGEST}")
    radices = None if isinstance(length, Expr) else _radices(length)
    if radices is None:
        return _bluestein(x, bins, inverse)
    if math.prod(radices) <= _capacity():
        return _in_workgroup(x, radices, bins, inverse)
    return narrow(_as_matrix(x, radices, inverse), 1, 0, bins)


def _capacity() -> int:
    return min(target().shared_bytes // 16, _MOST_STAGED)


def _radices(length: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _roots(rows: int, columns: int, turn: int, inverse: bool) -> Tensor:
    """The `turn`-th root of unity to the power `row * column`. A constant, so computed once."""
    shape = (rows, columns, 2)
    return per_element(
        "signal/roots.wgsl", shape, dtypes.FLOAT32, cost=64, turn=u32(turn), inverse=inverse
    )


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    b = broadcast_to(b, a.shape)
    return per_element("signal/complex_product.wgsl", a.shape, dtypes.FLOAT32, a=once(a), b=once(b))


def _in_workgroup(x: Tensor, radices: list[int], bins: Size, inverse: bool) -> Tensor:
    rows, length, threads = x.shape[0], math.prod(radices), target().threads
    together = max(min(4 * threads, _capacity()) // length, 1)
    sign = 1 if inverse else -1
    stages = []
    for position, radix in enumerate(radices):
        angles = [sign * math.tau * step / radix for step in range(radix)]
        roots = tuple((round(math.cos(angle), 12), round(math.sin(angle), 12)) for angle in angles)
        stages.append((radix, math.prod(radices[:position]), roots))
    y = Output((rows, bins, 2), dtypes.FLOAT32)
    params = {
        "x": once(x),
        "y": y,
        "roots": narrow(_roots(2, length, length, inverse), 0, 1, 1),
        "length": length,
        "together": together,
        "stages": tuple(stages),
        "scale": f32(1 / length if inverse else 1.0),
    }
    work = rows * length * 8 * sum(radices)
    return launch(
        y, Pass("signal/fourier.wgsl", ceil_div(rows, together), threads, params, work=work)
    )


def _as_matrix(x: Tensor, radices: list[int], inverse: bool) -> Tensor:
    rows, length, height = x.shape[0], math.prod(radices), 1
    for radix in radices:
        if height > 1 and (height * radix > _capacity() or height * height >= length):
            break
        height *= radix
    width = length // height

    def down_columns(matrices: Tensor) -> Tensor:
        _, down, across, _ = matrices.shape
        columns = reshape(permute(matrices, (0, 2, 1, 3)), (rows * across, down, 2))
        return reshape(transform(columns, down, inverse=inverse), (rows, across, down, 2))

    first = down_columns(reshape(x, (rows, height, width, 2)))
    second = down_columns(_multiply(first, _roots(width, height, length, inverse)))
    return reshape(permute(second, (0, 2, 1, 3)), (rows, length, 2))


def _bluestein(x: Tensor, bins: Size, inverse: bool) -> Tensor:
    """Only the size of the convolution is fixed, so a free length is traced once an octave."""
    length = x.shape[1]
    size = 2 << (present(length) - 1).bit_length()
    decide(all_of(less(size // 4, length), less_equal(length, size // 2)))

    def chirp(count: Size, *, taps: bool = False) -> Tensor:
        # The taps carry the inverse transform's division.
        return per_element(
            "signal/chirp.wgsl",
            (1, count, 2),
            dtypes.FLOAT32,
            cost=128,
            length=u32(length),
            rising=inverse != taps,
            both_ways=taps,
            scale=f32(real("quotient", 1, length) if inverse and taps else 1.0),
        )

    spectrum = transform(complex_signal(_multiply(x, chirp(length)), size), size)
    filtered = _multiply(spectrum, transform(chirp(size, taps=True), size))
    return _multiply(transform(filtered, bins, inverse=True), chirp(bins))
