"""A saved plan takes every run that its session made, and the dry run agrees with the executor."""

import itertools

import numpy as np
import pytest

import onnxide
from onnxide.compiler.compiler import Compiler
from onnxide.errors import UnsupportedError
from onnxide.plan import dry_run
from onnxide.runtime import bridge
from tests.loading import programs
from tests.loading.plans import export, unpack
from tests.operators import test_control_growth as growth
from tests.properties import graphs
from tests.rig.models import assert_close, make_model, node, oracle, random_array
from tests.rig.remote import raises
from tests.rig.seeds import seeds

SEEDS = seeds(6)


async def run_and_save(model, all_feeds):
    async with await onnxide.load(model, cpu_fallback=False, _debug={"poison": True}) as session:
        results = [await session.run(feeds) for feeds in all_feeds]
        return results, await session.save()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_against_its_session(gpu, page, host, seed):
    model, (*all_feeds, unseen) = programs.sample(seed)
    results, plan = gpu.call(run_and_save, model, all_feeds)
    assert_close(results, [oracle(model, feeds) for feeds in all_feeds])
    url = host.put("model.plan", plan)
    assert_close(page.run(url, *all_feeds[::-1]), results[::-1])
    try:
        found = page.run(url, unseen)
    except UnsupportedError as error:
        assert "does not cover" in str(error)
    else:
        assert_close(found, [oracle(model, unseen)])


def test_an_export_covers_both_sides_of_forty_branches(page, host, tmp_path):
    model, runs = growth.choices(40, chained=False), [growth.signs(40, n) for n in range(3)]
    found = page.run(host.put("model.plan", export(tmp_path, model)), *runs)
    assert_close(found, [oracle(model, feeds) for feeds in runs])


def late_choice(trip):
    branches = {
        "then_branch": growth.graph([node("Neg", "item", "a")], "", "a"),
        "else_branch": growth.graph([node("Abs", "item", "b")], "", "b"),
    }
    step = [node("Constant", [], "trip", value_int=trip), node("Equal", "i trip", "late")]
    step += [node("If", "late", "z", **branches), node("SequenceInsert", "s z", "s_")]
    return growth.collecting(node("ConcatFromSequence", "items", axis=0), step=step)


def test_a_choice_late_in_a_loop(gpu, page, host, tmp_path):
    model, runs = late_choice(90), [growth.trips(100)]
    results, plan = gpu.call(run_and_save, model, runs)
    assert_close(page.run(host.put("model.plan", plan), *runs), results)
    model = late_choice(20)
    found = page.run(host.put("model.plan", export(tmp_path, model)), *runs)
    assert_close(found, [oracle(model, runs[0])])


@pytest.mark.parametrize("mishap", ["limit", "loss", "flush"])
def test_runs_before_the_plans_were_dropped_are_covered(gpu, page, host, tmp_path, mishap):
    async def run(url, early, late, mishap):
        async with await onnxide.load(url) as session:
            await session.run(early, outputs=["y"])
            if mishap == "limit":
                with raises(onnxide.LimitError):
                    await session.run(late | {"shape": np.int64([2**20, 2**20, 4, 5])})
            elif mishap == "loss":
                session.device.destroy()
            else:
                for names in itertools.islice(itertools.permutations("abcdef"), 514):
                    await session.run(late, outputs=names)
            await session.run(late, outputs=["y"])
            assert len(session._compiler.placements) < 20
            return await session.save(portable=mishap != "flush")

    x, shape = random_array((3, 4, 5)), np.int64([1, 3, 4, 5])
    early, late = ({"x": x, "axes": np.int64([axis]), "shape": shape} for axis in (2, 0))
    nodes = [node("ReduceSum", "x axes"), node("Expand", "y shape", "large")]
    model = make_model(
        nodes + [node("Shape", "x", name) for name in "abcdef"], early, outputs=["y", "large"]
    )
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    plan = gpu.call(run, gpu.url(tmp_path / "model.onnx"), early, late, mishap)
    if mishap == "flush":  # It is for the session's device, which the page may not have.
        assert len(unpack(plan)[0]["programs"]) == 515
        return
    found = page.run(host.put("model.plan", plan), early, late, outputs=["y"])
    assert_close(found, [oracle(model, feeds, ["y"]) for feeds in (early, late)])


async def run_wet_and_dry(model, all_feeds, follow):
    """After each run, the traces so far and the results' shapes: of the executor, then the dry run.

    With `follow`, the dry run goes by the executor's visits. If not, it has the feeds alone.
    """
    wet, dry = [], []
    async with await onnxide.load(model, cpu_fallback=False, plan_cache=False) as session:
        compiler = await session.wake_compiler()
        rehearsal = dry_run.Rehearsal(Compiler(compiler.model, compiler.options, defer=True))
        for feeds in all_feeds:
            outputs = await session.run(feeds)
            shapes = [{"type": x.dtype.name, "dims": list(x.shape)} for x in outputs.values()]
            wet.append((session._traces, None if follow else shapes))
            if follow:
                rehearsal.retrace(bridge.ask("visits", session=session.handle))
                dry.append((len(rehearsal.segments), None))
                continue
            program = (tuple(feeds), tuple(outputs), ())
            example = dry_run.Example(program, [*map(dry_run.from_array, feeds.values())])
            found = [{"type": x["type"], "dims": x["dims"]} for x in rehearsal.cover(example)]
            dry.append((len(rehearsal.segments), found))
        alone = all("requests" not in segment for segment in rehearsal.segments)
        return wet, dry, alone


@pytest.mark.parametrize("seed", SEEDS)
def test_the_dry_run_needs_a_segment_just_when_the_executor_does(gpu, seed):
    wet, dry, _ = gpu.call(run_wet_and_dry, *programs.sample(seed), True)
    assert dry == wet


@pytest.mark.parametrize("seed", SEEDS)
def test_the_dry_run_gives_the_executors_shapes(gpu, seed):
    drawn = graphs.sample(seed, 1 << 13)
    wet, dry, alone = gpu.call(run_wet_and_dry, drawn.model, drawn.all_feeds, False)
    if not alone:
        pytest.skip("the dry run has to guess what this graph reads back")
    assert dry == wet


@pytest.mark.parametrize("name", ["stacked", "ragged", "from the last", "two from one"])
def test_also_through_loops_and_sequences(gpu, name):
    wet, dry, _ = gpu.call(run_wet_and_dry, growth.USES[name], [growth.trips(3)], False)
    assert dry[0][1] == wet[0][1]
