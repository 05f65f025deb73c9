"""Tables, bar charts and progress bars."""

from __future__ import annotations

import builtins
import math
import time
from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

import numpy as np

from onnxide.display.markup import format_bytes, format_label, format_value, render
from onnxide.errors import InputError

_SECONDS_BETWEEN_UPDATES = 0.1


class Table:
    """A dict for each row, a list for each row under `headings`, or a dict of columns."""

    def __init__(
        self, rows: Iterable[Any] | Mapping[Any, Any], headings: Iterable[object] | None = None
    ) -> None:
        if isinstance(rows, Mapping) or hasattr(rows, "columns"):
            columns = {name: _cells(column) for name, column in dict(rows).items()}
            lengths = {name: len(column) for name, column in columns.items()}
            if len(set(lengths.values())) > 1:
                raise InputError(f"the columns of a table must be of one length, not {lengths}")
            self._headings, self._rows = list(columns), [*map(list, zip(*columns.values()))]
        elif (rows := list(rows)) and all(isinstance(row, Mapping) for row in rows):
            self._headings = list(dict.fromkeys(key for row in rows for key in row))
            self._rows = [[row.get(key, "") for key in self._headings] for row in rows]
        else:
            self._headings, self._rows = [], [_cells(row) for row in rows]
        if headings is not None:
            self._headings = list(headings)
            if (widest := max(map(len, self._rows), default=0)) > len(self._headings):
                raise InputError(f"there are {len(self._headings)} headings for {widest} columns")

    def _repr_html_(self) -> str:
        return render("table", headings=self._headings, rows=self._rows)

    def __repr__(self) -> str:
        lines = [self._headings, *self._rows] if self._headings else self._rows
        return "\n".join("\t".join(map(format_value, line)) for line in lines)


def _cells(line: Any) -> list[object]:
    is_one = isinstance(line, (str, bytes, Mapping)) or not np.iterable(line)
    return [line] if is_one else list(line)


class Bars:
    """A labelled bar for each value, from zero. A full bar is `high`, or the greatest value."""

    def __init__(
        self,
        labels: Iterable[object],
        values: Iterable[SupportsFloat],
        *,
        high: float | None = None,
        format: str | None = None,
    ) -> None:
        names, given = list(labels), list(values)
        if len(names) != len(given):
            raise InputError(f"there are {len(names)} labels for {len(given)} values")
        numbers = [float(value) for value in given]
        finite = [0.0, *filter(math.isfinite, numbers)]
        least, greatest = min(finite), max(high or max(finite), 0.0)
        reach = max(-least, greatest) or 1.0
        least = -reach if -math.inf in numbers else least
        greatest = reach if math.inf in numbers else greatest

        def place(number: float) -> float:
            within = 0.0 if math.isnan(number) else min(max(number, least), greatest)
            return (within - least) / ((greatest - least) or 1)

        self._bars = []
        for name, value, number in zip(names, given, numbers, strict=True):
            start, end = sorted([place(0), place(number)])
            text = format_label(value) if format is None else f"{number:{format}}"
            self._bars.append((format_value(name), start, end - start, number < 0, text))

    def _repr_html_(self) -> str:
        return render("bars", rows=self._bars)

    def __repr__(self) -> str:
        return "\n".join(f"{text}\t{label}" for label, *_, text in self._bars)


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
