"""Chains of views against NumPy, at the sizes of the trace and at others that its guards allow."""

import itertools
import random

import numpy as np
import pytest

from onnxide import dtypes
from onnxide.errors import ModelError
from onnxide.ir import guards, views
from onnxide.ir.context import Context, Options, tracing
from onnxide.ir.nodes import Input, View
from onnxide.ir.symbolic import ceil_div, symbol

A, B = symbol(1), symbol(2)


@pytest.fixture
def context():
    with tracing(Context(Options(), {A: 3, B: 5})) as context:
        yield context


@pytest.fixture
def x(context):
    return Input((A, 4, B), dtypes.FLOAT32, 0)


def elements(x, known):
    """Which elements of the tensor under all of its views `x` holds."""
    shape = [guards.evaluate(extent, known) for extent in x.shape]
    if not isinstance(x, View):
        return np.arange(np.prod(shape, dtype=int)).reshape(shape)
    places = np.full(shape, guards.evaluate(x.offset, known))
    for index, stride in zip(np.indices(shape), x.strides, strict=True):
        places += index * guards.evaluate(stride, known)
    assert (places >= 0).all()
    return elements(x.base, known).ravel()[places]


def random_step(x, chance):
    """A view of `x`, and a function that does the same to an array."""
    axis, before = chance.randrange(x.rank), x.shape
    order, length = chance.sample(range(x.rank), x.rank), x.shape[axis]
    kind = chance.choice(["permute", "flip", "thin", "repeat", "merge", "unsqueeze"])
    if kind == "permute":
        return views.permute(x, order), lambda a: a.transpose(order)
    if kind == "flip":
        return views.narrow(x, axis, length - 1, length, -1), lambda a: np.flip(a, axis)
    if kind == "thin":
        picks = (*[slice(None)] * axis, slice(None, None, 2))
        return views.narrow(x, axis, 0, ceil_div(length, 2), 2), lambda a: a[picks]
    if kind == "repeat":
        return views.broadcast_to(x, (2, *before)), lambda a: np.stack([a, a])
    if kind == "merge" and axis:
        merged = (*before[: axis - 1], before[axis - 1] * length, *before[axis + 1 :])
        return views.reshape(x, merged), lambda a: a.reshape(
            *a.shape[: axis - 1], a.shape[axis - 1] * a.shape[axis], *a.shape[axis + 1 :]
        )
    return views.unsqueeze(x, axis), lambda a: np.expand_dims(a, axis)


def test_random_chains_hold_at_every_size(x, context):
    for seed in range(300):
        chance, result, steps = random.Random(seed), x, []
        for _ in range(6):
            result, step = random_step(result, chance)
            steps.append(step)
        for a, b in [(3, 5), (1, 1), (2, 8), (0, 3)]:
            expected = np.arange(a * 4 * b).reshape(a, 4, b)
            for step in steps:
                expected = step(expected)
            np.testing.assert_array_equal(
                elements(result, {A: a, B: b}), expected, str(seed), strict=True
            )
    assert not context.guards


def test_a_view_of_a_view_is_one_where_no_axis_carries(x):
    """Axes that a transpose has parted are merged, moved and parted again, or cut into."""
    turned = views.permute(x, (1, 0, 2))
    merged = views.permute(views.reshape(turned, (4 * A, B)), (1, 0))
    assert merged.base is turned
    assert views.reshape(merged, (B, 4, A)).base is x
    fixed = views.permute(Input((3, 4, 6), dtypes.FLOAT32, 1), (1, 2, 0))
    flat, expected = views.reshape(fixed, (72,)), elements(fixed, {}).ravel()
    for start, step, count in itertools.product(range(40), range(1, 20), (2, 3)):
        if start + step * (count - 1) < 72:
            picked = elements(views.narrow(flat, 0, start, count, step), {})
            np.testing.assert_array_equal(picked, expected[start::step][:count])


def test_views_that_cancel_give_the_tensor_back(x):
    order = (2, 0, 1)
    assert views.permute(views.permute(x, order), views.inverse(order)) is x
    assert views.reshape(views.reshape(x, (A * 4 * B,)), x.shape) is x


def test_splitting_heads_is_one_view(x):
    heads = views.permute(views.reshape(x, (A, 2, 2, B)), (1, 0, 2, 3))
    assert heads.base is x
    assert views.memory_order(heads) == (1, 0, 2, 3)
    assert views.memory_order(views.narrow(heads, 0, 0, 1)) is None


def test_a_free_size_may_broadcast_in_one_run_and_not_in_the_next():
    with tracing(Context(Options(), {A: 1, B: 5})) as context:
        spread = views.broadcast_to(Input((A,), dtypes.FLOAT32, 0), (B,))

    def allowed(known):
        return all(guards.evaluate(guard, known) == held for guard, held in context.guards.items())

    assert allowed({A: 3, B: 3}) and not allowed({A: 2, B: 3})
    assert elements(spread, {A: 1, B: 3}).tolist() == [0, 0, 0]
    assert elements(spread, {A: 3, B: 3}).tolist() == [0, 1, 2]


def test_impossible_views_say_why(x):
    with pytest.raises(ModelError, match=r"cannot reshape \[3, 4, 5\] to \[7\]"):
        views.reshape(x, (7,))
    with pytest.raises(ModelError, match="not a permutation"):
        views.permute(x, (0, 0, 1))
    with pytest.raises(ModelError, match="axis 3 is out of range"):
        views.narrow(x, 3, 0, 1)
    with pytest.raises(ModelError, match="cannot be broadcast"):
        views.broadcast_to(x, (A, 8, B))
