"""What it takes for the kernels of several jobs to share one dispatch.

chains.py and pairs.py find such jobs. Their own passes stay in the plan as variants, for the sizes
at which they do better apart.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from onnxide import dtypes
from onnxide.codegen.dispatch import Pass, Reading, Result, Writing, flatten
from onnxide.ir.context import target
from onnxide.ir.guards import present
from onnxide.ir.nodes import Alias, Elementwise, Lazy, Tensor, Uniform, storage_root
from onnxide.ir.symbolic import all_of
from onnxide.passes.schedule import Job, Schedule


class Shared(NamedTuple):
    """One pass that does the work of `jobs`, which follow one another."""

    jobs: Sequence[Job]
    step: Pass
    targets: Sequence[Writing]

    def apart(self, passes: Sequence[Pass]) -> list[Pass]:
        """One job's `passes`, for the sizes that `step` leaves."""
        when = self.step.when
        if when == 1:
            return []
        others = [each for each in passes if each.when != when]
        if len(others) < len(passes):  # It replaces a variant, which the others exclude already.
            return others
        return [each._replace(when=all_of(each.when, 1 - when)) for each in passes]


def made_by(job: Job) -> Tensor:
    if job.tensor is not None:
        return job.tensor
    assert job.kernel is not None
    return job.kernel.results[0]


class Flow:
    """The buffers that a schedule's jobs read."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.jobs = [job for job in schedule.jobs if not made_by(job).constant]

    def reads(self, job: Job, roots: Iterable[Lazy | None]) -> set[Tensor]:
        """The stored tensors that `job` reads to evaluate `roots`."""
        return {storage_root(x) for x in self._reach(job, roots)[0]}

    def _reach(self, job: Job, roots: Iterable[Lazy | None]) -> tuple[list[Tensor], bool]:
        """What is loaded, as it is or as an alias, and whether anything before it can fault."""
        own, seen, stack = _parts(job), set[Lazy](), list(roots)
        loaded, faults = [], False
        while stack:
            x = stack.pop()
            if x is None or x in seen or isinstance(x, Uniform):
                continue
            seen.add(x)
            if isinstance(x, Tensor) and x not in own and self.has_buffer(x):
                loaded.append(x)
            elif not (isinstance(x, Result) and x.kernel is job.kernel):
                stack += x.operands
                faults |= x.faults
        return loaded, faults

    def has_buffer(self, x: Lazy) -> bool:
        return isinstance(x, Alias) or x in self._schedule.stored or self._schedule.is_ready(x)

    def can_hand_on(self, job: Job) -> bool:
        """Whether the values that `job` writes are those of its buffer, unrounded and in order."""
        x = made_by(job)
        is_widened = x.dtype is dtypes.FLOAT16 and x not in self._schedule.exact
        return isinstance(x, (Elementwise, Result)) and (is_widened or x.dtype is dtypes.FLOAT32)

    def targets(self, jobs: Sequence[Job], own: Sequence[Writing]) -> list[Writing]:
        """How one shader writes each job's result. It stores only what is read elsewhere."""
        targets = []
        for job, following, writing in zip(jobs, jobs[1:], own):
            x = made_by(job)
            wanted = not self._schedule.has_one_reader(x)
            wanted = wanted or x not in self.reads(following, _parts(following))
            targets.append(writing._replace(stores=wanted, returns=True))
        return [*targets, own[-1]]

    def allows(self, shared: Shared) -> bool:
        """Whether the device can bind all that `shared` needs. It has no way to report a fault."""
        made = [made_by(job) for job in shared.jobs]
        params = flatten(shared.step.params.values())
        operands = [x.tensor if isinstance(x, Reading) else x for x in params]
        roots: list[Lazy | None] = [x for x in operands if isinstance(x, Tensor)]
        bound = {(x, x.dtype) for x, y in zip(made, shared.targets, strict=True) if y.stores}
        for job in shared.jobs:
            if self._reach(job, _parts(job))[1]:
                return False
            loaded, _ = self._reach(job, [*roots, job.tensor])
            bound.update((storage_root(x), x.dtype) for x in loaded if x not in made)
        return sum(_pages(x) for x, _ in bound) <= target().bindings


def _parts(job: Job) -> list[Lazy]:
    return [x for x in (job.kernel, job.tensor, job.twin) if x is not None]


def _pages(x: Tensor) -> int:
    bits = x.dtype.bits if x.constant else max(x.dtype.bits, 32)
    return max(-(-present(x.size) * bits // (8 * target().page_bytes)), 1)
