"""A damaged model ends in a result or an `onnxide.Error`: no other exception, and no hang.

Every mutant is read and traced on the host, which is quick. Some then run on the GPU too.
"""

import asyncio
import faulthandler
import math
from contextlib import suppress

import numpy as np
import pytest

import onnxide
from onnxide.compiler.compiler import Compiler
from onnxide.compiler.support import check_operators
from onnxide.ir.context import Options
from onnxide.onnx_io import diagnose, order
from onnxide.onnx_io.feeds import clean
from onnxide.onnx_io.read import read_model
from onnxide.plan.dry_run import Example, Rehearsal, flatten, from_array
from tests.loading.mutants import mutant

BATCH = 250
SEEDS = [
    pytest.param(first, marks=[pytest.mark.models] if first else [])
    for first in range(0, 10_000, BATCH)
]
GPU_SHARE = 10
HANG_SECONDS = 120


def described(feed):
    if isinstance(feed, list):
        return [described(item) for item in feed]
    return None if feed is None else from_array(np.asarray(feed))


def trace(content, feeds):
    """The shapes of the results, after checking that no string of the model is in a shader."""
    model = read_model(diagnose.decode_model("the mutant", content))
    check_operators(list(order.all_nodes(model.graph)))
    inputs = [info for info in model.graph.inputs if info.name in feeds]
    names = tuple(info.name for info in inputs)
    outputs = tuple(info.name for info in model.graph.outputs)
    arrivals = [described(clean(info, info.name, feeds[info.name])) for info in inputs]
    rehearsal = Rehearsal(Compiler(model, Options()))
    results = rehearsal.cover(Example((names, outputs, ()), arrivals))
    for segment in rehearsal.segments:
        assert not any("pwned" in shader["code"] for shader in segment["shaders"].values())
    return [tensor["dims"] for tensor in flatten(results)]


async def run(content, feeds):
    async with await onnxide.load(content) as session:
        # A loop may well have become endless, and then cancelling it is the right end.
        patience = 20 if "Loop" in session.operators else None
        with suppress(TimeoutError):
            await asyncio.wait_for(session.run(feeds), patience)


def ending(attempt, *arguments):
    """The result or a fitting error, and what was wrong otherwise."""
    try:
        return attempt(*arguments), None
    except onnxide.Error as error:
        # The base class stands for a fault of ours, and so does an invalid shader.
        fitting = type(error) not in (onnxide.Error, onnxide.DeviceError, onnxide.InternalError)
        return error, None if fitting else f"{type(error).__name__}: {str(error)[-400:]}"
    except Exception as error:
        return error, f"{type(error).__name__}: {error}"


@pytest.mark.time_limit(HANG_SECONDS)
@pytest.mark.parametrize("first", SEEDS)
def test_mutants(gpu, first):
    faults, results = [], 0
    for seed in range(first, first + BATCH):
        description, content, feeds = mutant(seed)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        outcome, fault = ending(trace, content, feeds)
        faulthandler.cancel_dump_traceback_later()
        traced = isinstance(outcome, list)
        results += traced
        # A software GPU takes minutes over a large result that is perfectly in order.
        large = traced and any(math.prod(dims) > 1 << 22 for dims in outcome)
        if seed % GPU_SHARE == 1 and not fault and not large:
            _, fault = ending(gpu.call, run, content, feeds)
            fault = fault or "; ".join(gpu.take_errors())
        if fault:
            faults.append(f"mutant({seed}), {description}: {fault}")
    assert not faults, "\n".join(faults)
    assert results > BATCH // 10, "too few mutants get as far as a plan to test much"
