"""Ranges of floats, whose roundings pile up."""

import numpy as np
import pytest

from tests.rig.models import check, make_model, node
from tests.spatial.draws import check_runs

RANGES = [(0, 1, 1 / 27), (0, 300, 0.1), (-7, 3000, 0.3), (900, -70, -1 / 3), (0.7, 1.1, 0.1)]
RANGES += [(2**23 + 1, 2**23 + 99, 1.5), (2**24 - 9, 2**24 + 40, 0.75), (1e-3, -1e-3, -1e-7)]


def bounds(values):
    return dict(zip("abc", np.float32(values), strict=True))


def test_a_fed_range_adds_its_step_again_and_again(gpu):
    generator = np.random.default_rng(0)
    drawn = generator.integers(-50, 50, (200, 3)) / generator.choice([1, 3, 7, 10], (200, 1))
    all_feeds = [bounds(each) for each in (*RANGES, *drawn) if each[2]]
    check_runs(gpu, make_model(node("Range", "a b c"), all_feeds[0]), all_feeds, rtol=0, atol=0)


@pytest.mark.parametrize("values", RANGES[:2])
def test_so_does_a_constant_one(gpu, values):
    check(gpu, node("Range", "a b c"), {}, bounds(values), rtol=0, atol=0)
