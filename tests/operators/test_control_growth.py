"""Traces and work grow with a model's branches and a loop's trips, and no faster."""

import numpy as np
import pytest

import onnxide
from tests.operators.test_control import check_each, graph
from tests.rig.models import assert_close, make_model, node, oracle, random_array


def choices(count, *, chained=True):
    """Each If looks at one sign of `signs`, through the result of the one before if `chained`."""
    nodes, x = [], "x"
    for i in range(count):
        branches = {
            "then_branch": graph([node("Add", [x, "one"], "a")], "", "a"),
            "else_branch": graph([node("Add", [x, x], "b")], "", "b"),
        }
        nodes += [
            node("Gather", f"signs at{i}", f"sign{i}"),
            node("ReduceSum", [x if chained else "x"], f"total{i}", keepdims=0),
            node("Mul", f"sign{i} total{i}", f"signed{i}"),
            node("Greater", f"signed{i} one", f"positive{i}"),
            node("If", f"positive{i}", x := f"y{i}", **branches),
        ]
    constants = {"one": np.float32(1)} | {f"at{i}": np.int64(i) for i in range(count)}
    return make_model(nodes, signs(count, 0), constants, outputs=[x], free={"x": ["n"]})


def signs(count, seed):
    drawn = np.random.default_rng(seed).choice(np.float32([-1, 1]), count)
    return {"x": np.arange(2 + seed % 3, dtype=np.float32) + 1, "signs": drawn}


@pytest.mark.parametrize("chained", [True, False])
def test_segments_grow_with_branches_not_with_paths(gpu, chained):
    either = [signs(12, 0) | {"signs": np.full(12, sign, np.float32)} for sign in (1, -1)]
    costs = check_each(gpu, choices(12, chained=chained), either + [signs(12, n) for n in range(9)])
    assert sum(cost["traces"] for cost in costs[:2]) <= 3 * 12 + 1
    assert not any(cost["traces"] for cost in costs[2:])


def test_joined_branches_draw_numbers_of_their_own(gpu):
    draw = graph([node("RandomUniform", [], "r", shape=[8])], "", "r")
    nodes = [node("If", name, f"y{name}", then_branch=draw, else_branch=draw) for name in "abc"]
    feeds = dict.fromkeys("abc", np.array(True))
    drawn = gpu.run(make_model(nodes, feeds), feeds)
    assert len({x.tobytes() for x in drawn.values()}) == 3


def collecting(*after, step=None, first=None):
    """A loop that makes the sequence `items`, by default of `x` plus the counter."""
    step = step or [node("SequenceInsert", "s item", "s_")]
    item = [node("Cast", "i", "f", to=1), node("Add", "x f", "item"), node("Identity", "go", "go_")]
    loop = node(
        "Loop", ["trips", "", "first"], "items", body=graph(item + step, "i go s", "go_ s_")
    )
    nodes = [first or node("SequenceEmpty", [], "first"), loop, *after]
    constants = {"zero": np.int64(0), "last": np.int64(-1), "start": np.int64([0])}
    return make_model(nodes, trips(1), constants, outputs=["y"])


def trips(count):
    return {"x": random_array((2, 4)), "trips": np.array(count, np.int64)}


@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_appending_in_a_loop_is_linear(gpu, count):
    async def measure(model, all_feeds):
        found = []
        async with await onnxide.load(model, cpu_fallback=False) as session:
            for feeds in all_feeds:
                before = session.device._counters()
                outputs = await session.run(feeds)
                costs = {name: n - before[name] for name, n in session.device._counters().items()}
                found.append((outputs, session._traces, costs))
        return found

    model = collecting(node("ConcatFromSequence", "items", axis=1))
    all_feeds = [trips(count), trips(10 * count)]
    (few, traces, _), (many, later_traces, costs) = gpu.call(measure, model, all_feeds)
    assert_close([few, many], [oracle(model, feeds) for feeds in all_feeds])
    assert traces == later_traces <= 5
    for name in ("dispatches", "buffers", "bind_groups", "submits"):
        assert costs[name] <= 11 * count, name


def inserting(position):
    return [node("SequenceInsert", ["s", "item", position], "s_")]


RAGGED = [
    node("Unsqueeze", "i start", "end"),
    node("Constant", [], "axes", value_ints=[1]),
    node("Slice", "item start end axes", "part"),
]
SUMMING = [node("SequenceAt", "s last", "a"), node("Add", "a item", "sum")]
ONE_ITEM = node("SequenceConstruct", "x", "first")
WHOLE = node("Identity", "items")
USES = {
    "as an output": collecting(WHOLE),
    "stacked": collecting(node("ConcatFromSequence", "items", axis=-1, new_axis=1)),
    "ragged": collecting(
        node("ConcatFromSequence", "items", axis=-1),
        step=[*RAGGED, node("SequenceInsert", "s part", "s_")],
    ),
    "ragged bytes": collecting(
        node("ConcatFromSequence", "items", axis=1),
        step=[*RAGGED, node("Cast", "part", "b", to=9), node("SequenceInsert", "s b", "s_")],
        first=node("SequenceEmpty", [], "first", dtype=9),
    ),
    "at the front": collecting(WHOLE, step=inserting("zero")),
    "at the length": collecting(WHOLE, step=[node("SequenceLength", "s", "n"), *inserting("n")]),
    "from the last": collecting(
        node("SequenceAt", "items last"),
        step=[*SUMMING, node("SequenceInsert", "s sum", "s_")],
        first=ONE_ITEM,
    ),
    "a window": collecting(
        WHOLE,
        step=[node("SequenceInsert", "s item", "t"), node("SequenceErase", "t zero", "s_")],
        first=ONE_ITEM,
    ),
    "two from one": collecting(
        node("SequenceErase", "items", "shorter"),
        node("SequenceInsert", "shorter x", "one"),
        node("SequenceInsert", "items x", "other"),
        node("ConcatFromSequence", "one", "a", axis=0),
        node("ConcatFromSequence", "other", "b", axis=0),
        node("Concat", "a b", axis=0),
    ),
}


@pytest.mark.parametrize("name", USES)
def test_one_trace_serves_sequences_of_every_length(gpu, name):
    costs = check_each(gpu, USES[name], [trips(n) for n in (3, 7, 12)])
    assert costs[2]["traces"] == 0


def test_a_held_sequence_is_mapped(gpu):
    negate = graph([node("Neg", "each", "negated")], "each", "negated")
    negate.input[0].type.tensor_type.elem_type = negate.output[0].type.tensor_type.elem_type = 1
    check_each(gpu, collecting(node("SequenceMap", "items", body=negate)), [trips(3), trips(2)])


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (node("SequenceAt", "items trips", name="n"), "position 3 is out of range"),
        (node("SequenceInsert", "items trips", name="n"), "'n'.*of one type"),
    ],
)
def test_a_held_sequence_is_checked(gpu, last, words):
    with pytest.raises(onnxide.ModelError, match=words):
        gpu.run(collecting(last), trips(3))
