"""Finds kernels that can share a dispatch, because each needs only the same rows of the one before.

A workgroup then takes a few rows through all of them. The kernels stay in the plan as variants, for
the sizes at which they do better apart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.compiler.context import options
from onnxide.compiler.fusion import Job, Schedule
from onnxide.compiler.guards import present
from onnxide.compiler.kernel import Pass, Result, Target
from onnxide.compiler.sizes import Size
from onnxide.compiler.tensor import Alias, Lazy, Map, Tensor, Uniform, unwrap

_AWKWARD = object()
"""Among what a job reads: a fault word, or a buffer as another type."""


class Link(NamedTuple):
    """Tags a kernel that can be part of a chain. Its result is [rows, columns]."""

    rows: Size
    columns: int
    params: dict[str, Any]
    source: Tensor | None = None
    """The operand of which it needs only its own rows."""
    join: Callable[[Sequence[Link], Sequence[Target]], Pass | None] | None = None
    """For one that can start a chain: the pass that does all of it, if the device allows one."""


class Chain(NamedTuple):
    jobs: Sequence[Job]
    step: Pass
    stored: Sequence[Target]
    """The results that go to their buffers. The rest never leave the workgroup."""


def find_chains(schedule: Schedule) -> dict[Job, Chain]:
    """The chain of each job that is in one."""
    jobs = [job for job in schedule.jobs if not _made(job).constant]
    starts = [i for i, job in enumerate(jobs) if (link := _link(job)) and link.join]
    if not starts:
        return {}
    reads = {job: _reads(schedule, _operands(job), job) for job in jobs}
    readers = Counter(x for read in reads.values() for x in read)
    chains = {}
    for start in starts:
        end = start + 1
        while end < len(jobs) and _follows(schedule, jobs[start:end], jobs[end]):
            end += 1
        for stop in range(end, start + 1, -1):
            members = jobs[start:stop]
            made = [_made(job) for job in members]
            stored = [x in schedule.exact or readers[x] > 1 or x is made[-1] for x in made]
            read = {x for job in members for x in reads[job]}.difference(made)
            fits = sum(map(_pages, [*read, *compress(made, stored)])) <= options().bindings
            if fits and _AWKWARD not in read and (chain := _join(members, stored)):
                chains.update(dict.fromkeys(members, chain))
                break
    return chains


def _link(job: Job) -> Link | None:
    return job.kernel.tag if job.kernel and isinstance(job.kernel.tag, Link) else None


def _made(job: Job) -> Tensor:
    if job.tensor is not None:
        return job.tensor
    assert job.kernel is not None
    return job.kernel.results[0]


def _pages(x: object) -> int:
    size = present(x.size) * max(x.dtype.bits, 32) // 8 if isinstance(x, Tensor) else 0
    return max(-(-size // options().page_bytes), 1)


def _operands(job: Job) -> list[Lazy]:
    return [x for x in (job.kernel, job.tensor, job.twin) if x is not None]


def _reads(schedule: Schedule, roots: Iterable[Lazy], job: Job) -> set[object]:
    """The buffers that `job` reads to evaluate `roots`."""
    own, found, seen, stack = _operands(job), set[object](), set[Lazy](), list(roots)
    while stack:
        x = stack.pop()
        if x in seen or isinstance(x, Uniform):
            continue
        seen.add(x)
        has_buffer = x in schedule.stored or schedule.is_ready(x)
        if has_buffer and x not in own and not isinstance(x, Alias):
            found.add(x)
        elif not (isinstance(x, Result) and x.kernel is job.kernel):
            stack += x.operands
            if x.faults or (isinstance(x, Alias) and x.dtype is not x.base.dtype):
                found.add(_AWKWARD)
    return found


def _follows(schedule: Schedule, earlier: Sequence[Job], job: Job) -> bool:
    link, before, handed = _link(job), _link(earlier[-1]), _made(earlier[-1])
    if not link or not before or link.source is None or unwrap(link.source) is not handed:
        return False
    # What is handed on has to be what a buffer would have held, and in the same order.
    half = handed.dtype is dtypes.FLOAT16 and handed not in schedule.exact
    if not isinstance(handed, (Map, Result)) or not (half or handed.dtype is dtypes.FLOAT32):
        return False
    if link.rows != before.rows or link.source.shape[-1] != before.columns:
        return False
    others = [x.tensor for x in link.params.values()] + [job.tensor] * (job.tensor is not None)
    return _reads(schedule, others, job).isdisjoint(map(_made, earlier))


def _join(jobs: Sequence[Job], stored: Sequence[bool]) -> Chain | None:
    links, targets = [], []
    for job, stores in zip(jobs, stored, strict=True):
        link = _link(job)
        assert link is not None and job.kernel is not None
        (output,) = job.kernel.outputs
        target = output.target((link.rows, link.columns), 4)
        links.append(link)
        targets.append(target._replace(stores=stores, returns=job is not jobs[-1]))
    assert links[0].join is not None
    step = links[0].join(links, targets)
    return step and Chain(jobs, step, [target for target in targets if target.stores])
