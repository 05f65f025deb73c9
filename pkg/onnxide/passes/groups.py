"""The search for work that shares one dispatch, over the access patterns that kernels declare.

- An epilogue: a kernel that writes each element once (`Output.fuse`) does the element-wise work
  that follows it on the way out. Together they are one job.
- A chain: each job needs only its own rows of the one before (`Kernel.rows`), so a workgroup takes
  a few rows through all of them.
- Twins: two passes differ only in the operands that they call their `own`, so one thread makes the
  same element of both.

Small kernels take less time than their dispatches. The passes of chains and twins stay in the plan
as variants, for the sizes at which they do better apart.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Kernel, Pass, Reading, Result, Writing, flatten
from onnxide.ir.context import current, options
from onnxide.ir.guards import present
from onnxide.ir.nodes import Alias, Append, Elementwise, Lazy, Tensor, View, expression, unwrap
from onnxide.ir.symbolic import Size, select
from onnxide.kernels.movement.store import store_passes
from onnxide.passes.bindings import Bound, fits, holders, loads, operands_in, outputs_of
from onnxide.passes.memory import STATUS
from onnxide.passes.schedule import Schedule

_LARGEST = 3


class Job(NamedTuple):
    """A kernel, a stored expression, or both: a kernel that writes through the expression."""

    kernel: Kernel | None
    tensor: Tensor | None
    passes: Sequence[Pass]

    @property
    def results(self) -> Sequence[Result]:
        return self.kernel.results if self.kernel else []

    @property
    def made(self) -> Tensor:
        return self.tensor or self.results[0]

    @property
    def epilogue(self) -> list[Lazy]:
        return [] if self.tensor is None else [expression(self.tensor)]

    @property
    def roots(self) -> list[Lazy]:
        """What its shaders evaluate."""
        return [self.kernel, *self.epilogue] if self.kernel else self.epilogue


class FusionGroup(NamedTuple):
    """Jobs in a row, and the one pass that does the work of all of them `when` it can."""

    jobs: Sequence[Job]
    step: Pass | None = None

    @property
    def when(self) -> Size:
        return self.step.when if self.step else 0

    def apart(self, job: Job) -> Sequence[Pass]:
        """The passes of `job`, for the sizes that `step` leaves."""
        when = self.when
        if when in (0, 1):
            return job.passes if when == 0 else []
        others = [each for each in job.passes if each.when != when]
        if len(others) < len(job.passes):  # It replaces a variant, which the others exclude.
            return others
        return [each._replace(when=select(when, 0, each.when)) for each in job.passes]


def find_groups(schedule: Schedule) -> Iterator[FusionGroup]:
    """Every job once, in an order to run in: the constants, then the largest groups that fit."""
    search, largest = _Search(schedule), _LARGEST if options().fuse else 1
    jobs = search.jobs()
    yield from (FusionGroup([job]) for job in jobs if job.made.constant)
    jobs, start = [job for job in jobs if not job.made.constant], 0
    while start < len(jobs):
        group = None
        for size in range(min(largest, len(jobs) - start), 1, -1):
            if group := search.joined(jobs[start : start + size]):
                break
        group = group or FusionGroup([jobs[start]])
        yield group
        start += len(group.jobs)


class _Search:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def jobs(self) -> list[Job]:
        """A job for each kernel and each stored expression, or one for both."""
        schedule, hosted = self._schedule, dict[Lazy, Job]()
        for result in reversed(schedule.results if options().fuse else []):
            if (job := self._epilogue(result)) and job.made not in hosted:
                hosted[job.made] = job
                schedule.store_instead(job.made, result)
        hosts, jobs = {job.kernel for job in hosted.values()}, []
        for x in schedule.order:
            if x in hosted:
                jobs.append(hosted[x])
            elif type(x) is Kernel and x not in hosts:
                jobs.append(Job(x, None, x.passes))
            elif x in schedule.stored and isinstance(x, Tensor) and type(x) not in (Result, Alias):
                current().act_for(x.origin)
                passes = store_passes(x, schedule.storage_type(x), schedule.has_buffer)
                jobs.append(Job(None, x, passes))
        return jobs

    def joined(self, jobs: Sequence[Job]) -> FusionGroup | None:
        step = self._chain(jobs) or (self._twins(*jobs) if len(jobs) == 2 else None)
        return FusionGroup(jobs, step) if step and self._can_bind(jobs, step) else None

    def _epilogue(self, x: Result) -> Job | None:
        kernel, tensor = x.kernel, self._schedule.only_reader(x)
        if tensor is None or tensor is x or len(kernel.outputs) > 1 or not x.output.fuse:
            return None
        if tensor.constant != kernel.constant or present(expression(tensor).size - x.size):
            return None
        job = Job(kernel, tensor, kernel.passes)
        return job if fits([*self._loads(job, job.roots), *outputs_of(kernel)]) else None

    def _chain(self, jobs: Sequence[Job]) -> Pass | None:
        links = [job.kernel.rows for job in jobs if job.kernel and job.kernel.rows]
        if len(links) < len(jobs):
            return None
        for position, (before, link) in enumerate(pairwise(links), 1):
            job, earlier = jobs[position], [each.made for each in jobs[:position]]
            if link.source is None or unwrap(link.source) is not earlier[-1]:
                return None
            if link.rows != before.rows or link.source.shape[-1] != before.columns:
                return None
            others = self._reads(job, [*job.epilogue, *operands_in(link.params)])
            if not others.isdisjoint(earlier) or not self._can_hand_on(jobs[position - 1]):
                return None
        return links[0].join(links, self._writings(jobs, [link.result for link in links]))

    def _twins(self, first: Job, second: Job) -> Pass | None:
        one = _twinned(first)
        other = one and _twinned(second)
        if not one or not other or not _are_alike(one, other):
            return None
        if first.made in self._reads(second, operands_in(other.params)):
            return None
        y, twin_y = one.params["y"], other.params["y"]
        if isinstance(second.tensor, Append):
            # Two stores can append side by side. A kernel's twin always takes the first's value.
            if second.kernel or second.tensor.head is first.made:
                return None
        elif self._can_hand_on(first) and self._needs_one_element(second, first.made):
            y, twin_y = self._writings([first, second], [y, twin_y._replace(follows=True)])
        else:
            return None
        params = one.params | {"y": y}
        del params["twin"]  # It has to come after `y`.
        params["twin"] = (*[other.params[name] for name in one.own], twin_y)
        return one._replace(params=params, work=2 * one.work, nodes=one.nodes + other.nodes)

    def _loads(self, job: Job, roots: Iterable[Lazy]) -> dict[Bound, None]:
        """An epilogue gets the kernel's result from the kernel, and binds nothing for it."""
        return loads(roots, self._schedule.has_buffer, (job.tensor,), job.results)

    def _reads(self, job: Job, roots: Iterable[Lazy]) -> set[Tensor]:
        """The stored tensors that `job` reads to evaluate `roots`."""
        return set(holders(self._loads(job, roots)))

    def _can_hand_on(self, job: Job) -> bool:
        """Whether the values that `job` writes are those of its buffer, unrounded and in order."""
        x, stored_as = job.made, self._schedule.storage_type(job.made)
        return isinstance(x, (Elementwise, Result)) and stored_as is dtypes.FLOAT32

    def _writings(self, jobs: Sequence[Job], own: Sequence[Writing]) -> list[Writing]:
        """How one shader writes each job's result. It stores only what is read elsewhere."""
        writings = []
        for (job, following), writing in zip(pairwise(jobs), own):
            private = self._schedule.only_reader(job.made) is not None
            private = private and job.made in self._reads(following, following.roots)
            writings.append(writing._replace(stores=not private, returns=True))
        return [*writings, own[-1]]

    def _needs_one_element(self, job: Job, x: Tensor) -> bool:
        """Whether the epilogue of `job` reads of `x` at most the element that it writes."""
        if isinstance(job.tensor, View):
            return False
        seen: set[Lazy] = set()
        stack = job.epilogue
        while stack:
            part = stack.pop()
            if part in seen or part is x:
                continue
            seen.add(part)
            same_index = isinstance(part, Elementwise) or (isinstance(part, View) and part.flat)
            if same_index and (part is job.tensor or not self._schedule.has_buffer(part)):
                stack += part.operands
            elif x in self._reads(job, [part]):
                return False
        return True

    def _can_bind(self, jobs: Sequence[Job], step: Pass) -> bool:
        """A variant may be generated late, when it has no way to report a fault."""
        made = [job.made for job in jobs]
        writings = [x for x in flatten(step.params.values()) if isinstance(x, Writing)]
        bound: dict[Bound, None] = {
            x: None for x, y in zip(made, writings, strict=True) if y.stores
        }
        operands = operands_in(step.params)
        for job in jobs:
            if step.when != 1 and STATUS in self._loads(job, job.roots):
                return False
            needed = self._loads(job, [*operands, *job.epilogue])
            bound |= {x: None for x in needed if x not in made}
        return fits(bound)


def _twinned(job: Job) -> Pass | None:
    """Its pass that can take a twin."""
    for step in job.passes:
        if step.own:
            return step
    return None


def _are_alike(one: Pass, other: Pass) -> bool:
    if one[:3] != other[:3] or one.when != other.when or one.params.keys() != other.params.keys():
        return False
    return all(
        _outline(value, name in one.own) == _outline(other.params[name], name in one.own)
        for name, value in one.params.items()
        if name != "y"
    )


def _outline(param: Any, is_own: bool) -> Any:
    if isinstance(param, Reading):
        return param.lanes, param.tensor.shape, is_own or unwrap(param.tensor)
    return Lazy if is_own and isinstance(param, Lazy) else param
