"""Finds neighbouring kernels that differ only in their weights, as the two of a gate do.

One thread then makes the same element of both, and the second's writes may use the first's.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import pairwise
from typing import Any

from onnxide.codegen.dispatch import Pass, Reading, Result
from onnxide.ir.nodes import Elementwise, Lazy, View, unwrap
from onnxide.passes.groups import Flow, Shared, made_by
from onnxide.passes.schedule import Job


def find_pairs(flow: Flow, taken: Container[Job]) -> Iterator[Shared]:
    latest = None
    steps = [(job, None if job in taken else _pairable(job)) for job in flow.jobs]
    for (first, one), (second, other) in pairwise(steps):
        if not one or not other or first is latest or not _are_alike(one, other):
            continue
        if not flow.can_hand_on(first) or not _needs_one_element(flow, second, made_by(first)):
            continue
        y, twin_y = flow.targets([first, second], [one.params["y"], other.params["y"]])
        twin_y = twin_y._replace(follows=True)
        params = one.params | {"y": y}
        del params["twin"]  # It has to come after `y`.
        params["twin"] = (*[other.params[name] for name in one.weights], twin_y)
        pair = Shared([first, second], one._replace(params=params, work=2 * one.work), [y, twin_y])
        if flow.allows(pair):
            latest = second
            yield pair


def _pairable(job: Job) -> Pass | None:
    for step in job.kernel.passes if job.kernel else ():
        if step.weights:
            return step
    return None


def _are_alike(one: Pass, other: Pass) -> bool:
    if one[:3] != other[:3] or one.when != other.when or one.params.keys() != other.params.keys():
        return False
    return all(
        _outline(value, name in one.weights) == _outline(other.params[name], name in one.weights)
        for name, value in one.params.items()
        if name != "y"
    )


def _outline(param: Any, is_weight: bool) -> Any:
    if isinstance(param, Reading):
        return param.lanes, param.tensor.shape, is_weight or unwrap(param.tensor)
    return Lazy if is_weight and isinstance(param, Lazy) else param


def _needs_one_element(flow: Flow, job: Job, x: Lazy) -> bool:
    """Whether `job` reads of `x` at most the element that it is about to write."""
    if isinstance(job.tensor, View) or x in flow.reads(job, [job.kernel]):
        return False
    seen: set[Lazy] = set()
    stack: list[Lazy] = [] if job.tensor is None else [job.tensor]
    while stack:
        part = stack.pop()
        if part in seen or part is x:
            continue
        seen.add(part)
        is_fused = part is job.tensor or not flow.has_buffer(part)
        if is_fused and (isinstance(part, Elementwise) or (isinstance(part, View) and part.flat)):
            stack += part.operands
        elif not isinstance(part, Result) and x in flow.reads(job, [part]):
            return False
    return True
