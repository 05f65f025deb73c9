"""Finds kernels that can share a dispatch, because each needs only the same rows of the one before.

A workgroup then takes a few rows through all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from onnxide.codegen.dispatch import Pass, Writing
from onnxide.ir.nodes import Tensor, unwrap
from onnxide.ir.symbolic import Size
from onnxide.passes.groups import Flow, Shared, made_by
from onnxide.passes.schedule import Job

_LONGEST = 3


class Link(NamedTuple):
    """Tags a kernel that can be part of a chain."""

    result: Writing
    """As [rows, columns], four at a time."""
    rows: Size
    columns: int
    params: dict[str, Any]
    source: Tensor | None
    """The operand of which it needs only its own rows. Without one, it can only start a chain."""
    join: Callable[[Sequence[Link], Sequence[Writing]], Pass | None]
    """Gives the pass for a chain that starts with it, if one pays and the device allows it."""


def find_chains(flow: Flow) -> Iterator[Shared]:
    jobs, end = flow.jobs, 0
    for start, job in enumerate(jobs):
        first = _link(job)
        if not first or start < end:
            continue
        links = [first]
        while len(links) < _LONGEST and (
            link := _following(flow, jobs[start : start + len(links) + 1], links)
        ):
            links.append(link)
        for count in range(len(links), 1, -1):
            members = jobs[start : start + count]
            targets = flow.targets(members, [link.result for link in links[:count]])
            step = first.join(links[:count], targets)
            if step and flow.allows(chain := Shared(members, step, targets)):
                end = start + count
                yield chain
                break


def _link(job: Job) -> Link | None:
    return job.kernel.tag if job.kernel and isinstance(job.kernel.tag, Link) else None


def _following(flow: Flow, jobs: Sequence[Job], links: Sequence[Link]) -> Link | None:
    """The link of the job after those of `links`, if it continues their chain."""
    *earlier, job = jobs
    link, before = _link(job), links[-1]
    if len(earlier) < len(links) or not link or link.source is None:
        return None
    fits = link.rows == before.rows and link.source.shape[-1] == before.columns
    if not fits or unwrap(link.source) is not made_by(earlier[-1]):
        return None
    others = flow.reads(job, [job.tensor, *[x.tensor for x in link.params.values()]])
    independent = others.isdisjoint(map(made_by, earlier))
    return link if independent and flow.can_hand_on(earlier[-1]) else None
