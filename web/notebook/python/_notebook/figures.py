"""A backend for matplotlib, which shows figures under the cell that drew them."""

from __future__ import annotations

import builtins
import io
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


def png(figure: Any) -> bytes:
    """A figure that has been shown is closed, or the end of the cell would show it again."""
    from matplotlib import pyplot

    file = io.BytesIO()
    try:
        figure.savefig(file, format="png", bbox_inches="tight")
    finally:
        pyplot.close(figure)
    return file.getvalue()


def show(*, block: bool | None = None) -> None:
    from matplotlib import pyplot

    for number in pyplot.get_fignums():
        vars(builtins)["display"](pyplot.figure(number))
