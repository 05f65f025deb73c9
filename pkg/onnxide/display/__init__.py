"""Pictures for notebooks, by Jupyter's `_repr_*_` convention. Importing this needs no GPU."""

from onnxide.display.arrays import Audio, Heatmap, Image, Preview
from onnxide.display.charts import Bars, Progress, Table
from onnxide.display.feeds import example_feeds
from onnxide.display.reports import (
    device_html,
    placement_html,
    profile_html,
    session_html,
    shaders_html,
)

__all__ = [
    "Audio",
    "Bars",
    "Heatmap",
    "Image",
    "Preview",
    "Progress",
    "Table",
    "device_html",
    "example_feeds",
    "placement_html",
    "profile_html",
    "session_html",
    "shaders_html",
]
