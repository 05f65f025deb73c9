"""Where each node of a model would run, found by tracing it with no GPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxide import dtypes
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.placement import Placement
from onnxide.dtypes import Array
from onnxide.errors import REFUSALS, Error
from onnxide.ir.context import Options
from onnxide.onnx_io import ir, order
from onnxide.plan.dry_run import Json, Rehearsal, from_array
from onnxide.plan.export import fed_example

# A node that is traced more than once, as in a loop, is given the last of these that it met.
_PLACES = ("unknown", "host", "gpu", "cpu")


def survey(
    model: ir.Model, options: Options, feeds: Mapping[str, Array]
) -> tuple[list[Placement], Error | None]:
    """Each node's place, in both arms of every If, and the error that stopped the walk, if any."""
    walk, failure = _Survey(Compiler(model, options)), None
    try:
        walk.cover(fed_example(model.graph, (), feeds))
    except REFUSALS as error:
        failure = error
    reason = "the trace stopped before it" if failure else "the trace did not reach it"
    nodes = order.all_nodes(model.graph)
    found = {node.name: Placement(node.name, node.op, "unknown", reason) for node in nodes}
    for segment in walk.segments:
        for placed in walk.compiler.placements[segment["id"]]:
            known = found.setdefault(placed.node, placed)
            found[placed.node] = max(known, placed, key=lambda each: _PLACES.index(each.place))
    return list(found.values()), failure


class _Survey(Rehearsal):
    def fall_back(self, segment: int, index: int, sent: list[Any]) -> list[Any]:
        """Only the node can tell the shapes of its results, so it runs, on made-up values."""
        return [*map(_described, self.compiler.run_fallback(segment, index, _made_up(sent)))]


def _made_up(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_made_up, value)]
    if not value:
        return None
    dtype, shape = dtypes.BY_NAME[value["type"]], tuple(value["dims"])
    if "data" in value:
        return dtypes.unpack(value["data"], dtype, shape)
    if dtype is dtypes.OBJECT:
        return {}
    if dtype is dtypes.STRING:
        return np.full(shape, "1", object)
    numbers = np.random.default_rng(0).random(shape) if dtype.is_float else np.zeros(shape)
    return dtypes.convert(np.asarray(numbers), dtype)


def _described(value: Any) -> Json | list[Any] | None:
    if isinstance(value, (list, tuple)):
        return [*map(_described, value)]
    if isinstance(value, dict):
        return {"type": "object", "dims": []}
    return None if value is None else from_array(np.asarray(value))
