"""Which seeds the property tests draw from."""

import os

import pytest


def seeds(usual, *, slow=0):
    """The range in ONNXIDE_SEEDS, such as 100:2000. Or the first `usual`, and `slow` on request."""
    if asked := os.environ.get("ONNXIDE_SEEDS"):
        return range(*map(int, asked.split(":")))
    return [*range(usual), *(pytest.param(n, marks=pytest.mark.slow) for n in range(usual, slow))]
