"""Tables, bar charts and progress bars."""

from __future__ import annotations

import builtins
import math
import time
from collections.abc import Iterable, Mapping
from typing import SupportsFloat

from onnxide.display.markup import format_bytes, format_value, render
from onnxide.errors import InputError

_SECONDS_BETWEEN_UPDATES = 0.1


class Table:
    """One row for each dict; the keys are the headings."""

    def __init__(self, rows: Iterable[Mapping[str, object]]) -> None:
        records = list(rows)
        self._headings = list(dict.fromkeys(key for record in records for key in record))
        self._rows = [[record.get(key, "") for key in self._headings] for record in records]

    def _repr_html_(self) -> str:
        return render("table", headings=self._headings, rows=self._rows)

    def __repr__(self) -> str:
        lines = [self._headings, *([format_value(cell) for cell in row] for row in self._rows)]
        return "\n".join("\t".join(map(str, line)) for line in lines)


class Bars:
    """A labelled bar for each value. A full bar is `high`, or else the greatest value."""

    def __init__(
        self,
        labels: Iterable[object],
        values: Iterable[SupportsFloat],
        *,
        high: float | None = None,
        format: str = ".3g",
    ) -> None:
        names, numbers = list(labels), [float(value) for value in values]
        if len(names) != len(numbers):
            raise InputError(f"there are {len(names)} labels for {len(numbers)} values")
        full = high or max(filter(math.isfinite, numbers), default=0.0)
        self._bars = [
            (name, min(number / full, 1.0) if number > 0 < full else 0.0, f"{number:{format}}")
            for name, number in zip(names, numbers, strict=True)
        ]

    def _repr_html_(self) -> str:
        return render("bars", rows=self._bars)

    def __repr__(self) -> str:
        return "\n".join(f"{text}\t{label}" for label, _, text in self._bars)


class Progress:
    """A bar that shows at once and moves when called: `load(url, on_progress=Progress("Model"))`.

    It counts bytes unless given another `unit`.
    """

    def __init__(self, label: str = "Loading", *, unit: str | None = None) -> None:
        self._label = label
        self._unit = unit
        self._done = 0
        self._total: int | None = None
        self._updated = -math.inf
        # IPython, and notebooks that follow it, put `display` among the built-ins.
        display = getattr(builtins, "display", None)
        self._handle = display(self, display_id=True) if display else None

    def __call__(self, done: int, total: int | None = None) -> None:
        self._done, self._total = done, total or None
        now = time.monotonic()
        if self._handle and (done == total or now - self._updated >= _SECONDS_BETWEEN_UPDATES):
            self._updated = now
            self._handle.update(self)

    def _amount(self) -> str:
        counts = [self._done] if self._total in (None, self._done) else [self._done, self._total]
        if self._unit:
            return " of ".join(f"{count:,}" for count in counts) + f" {self._unit}"
        return " of ".join(format_bytes(count or 0) for count in counts)

    def _repr_html_(self) -> str:
        share = min(self._done / self._total, 1.0) if self._total else 0.0
        return render(
            "progress", styled=False, label=self._label, share=share, amount=self._amount()
        )

    def __repr__(self) -> str:
        return f"{self._label}: {self._amount()}"
