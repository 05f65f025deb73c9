"""Ways of comparing an output with the oracle's. Each raises AssertionError. Needs only NumPy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxide_bench.models.feeds import Array, Feeds


class Agreement:
    def __call__(self, actual: Array, expected: Array, name: str = "output") -> None:
        assert actual.shape == expected.shape, f"{name}: shape {actual.shape}, not {expected.shape}"
        assert actual.dtype == expected.dtype, f"{name}: type {actual.dtype}, not {expected.dtype}"
        if expected.size:
            fault = self.fault(actual.astype(np.float64), expected.astype(np.float64))
            assert not fault, f"{name}: {fault}"

    def check(self, actual: Feeds, expected: Feeds) -> None:
        """Compare two dicts of outputs."""
        assert list(actual) == list(expected)
        for name in expected:
            self(actual[name], expected[name], name)

    def fault(self, actual: Array, expected: Array) -> str | None:
        """What is wrong, or None. A NaN must count as wrong."""
        raise NotImplementedError


@dataclass(frozen=True)
class Within(Agreement):
    """Every value is within `bound`, plus `of_peak` times the largest expected magnitude."""

    bound: float = 0.0
    of_peak: float = 0.0

    def fault(self, actual: Array, expected: Array) -> str | None:
        allowed = self.bound + self.of_peak * np.abs(expected).max()
        error = np.abs(actual - expected).max()
        return None if error <= allowed else f"differs by {error:.3g}, over {allowed:.3g}"


@dataclass(frozen=True)
class SameTopFive(Within):
    """As `Within`, and each row ranks the same five classes first."""

    def fault(self, actual: Array, expected: Array) -> str | None:
        ours, theirs = (np.argsort(-logits)[..., :5].tolist() for logits in (actual, expected))
        ranking = None if ours == theirs else f"top five {ours}, not {theirs}"
        return super().fault(actual, expected) or ranking


@dataclass(frozen=True)
class Cosine(Agreement):
    """For quantised models, where one rounding that falls the other way moves single values."""

    least: float

    def fault(self, actual: Array, expected: Array) -> str | None:
        lengths = np.linalg.norm(actual), np.linalg.norm(expected)
        cosine = np.vdot(actual, expected) / (lengths[0] * lengths[1] or 1)
        if not cosine >= self.least:
            return f"cosine {cosine:.5f}, under {self.least}"
        # The angle alone would let a wrong scale through.
        ratio = lengths[0] / lengths[1]
        return None if 0.9 < ratio < 1.1 else f"{ratio:.3g} times too long"


@dataclass(frozen=True)
class Correlation(Cosine):
    def fault(self, actual: Array, expected: Array) -> str | None:
        return super().fault(actual - actual.mean(), expected - expected.mean())


@dataclass(frozen=True)
class Loudness(Agreement):
    """Only the root mean square, within a fraction. It tells speech from silence or overflow."""

    fraction: float

    def fault(self, actual: Array, expected: Array) -> str | None:
        ratio = actual.std() / expected.std()
        return None if abs(ratio - 1) <= self.fraction else f"{ratio:.3g} times as loud"
