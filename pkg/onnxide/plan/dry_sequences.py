"""Held sequences in a dry run: what web/executor/run/sequences.js does, with shapes alone."""

from __future__ import annotations

from typing import Any

from onnxide.compiler.segment import Json
from onnxide.errors import ModelError
from onnxide.ir.outcomes import HELD


def _holding(items: list[Json]) -> Json:
    return {"type": HELD.name, "dims": [len(items)], "pile": items}


def held(values: list[Any]) -> list[Any]:
    return [_holding(value) if isinstance(value, list) else value for value in values]


def listed(values: list[Any]) -> list[Any]:
    return [value.get("pile", value) if isinstance(value, dict) else value for value in values]


def act(action: str, sequence: Json, position: Json | None = None, *item: Json) -> Any:
    items: list[Json] = sequence["pile"]
    if position:
        at = int.from_bytes(position["data"].tobytes(), "little")
        if action == "at":
            return items[at]
        return _holding([*items[:at], *item, *items[at + (action == "erase") :]])
    if action == "list":
        return items
    if not items:  # It was guessed that the loop which turns them does not run.
        raise ModelError("the sequence is empty")
    kind, dims = items[0]["type"], items[0]["dims"]
    if action == "stack":
        alike = all(x["dims"] == dims for x in items)
        return {"type": kind, "dims": [len(items), *dims]} if alike else None
    if any(x["dims"][1:] != dims[1:] for x in items):
        raise ModelError("the items of a sequence differ on another axis")
    return {"type": kind, "dims": [sum(x["dims"][0] for x in items), *dims[1:]]}
