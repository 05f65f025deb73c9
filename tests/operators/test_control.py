"""If, Loop, Scan and sequences."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle, random_array

TYPES = {"i": TensorProto.INT64, "j": TensorProto.INT64, "go": TensorProto.BOOL}


def graph(nodes, inputs, outputs, **constants):
    """A subgraph. Its first two inputs are typed if they have the names of a loop's."""

    def declared(name):
        if code := TYPES.get(name.rstrip("_")):
            return helper.make_tensor_value_info(name, code, [])
        return helper.make_empty_tensor_value_info(name)

    initializers = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    inputs, outputs = ([declared(name) for name in names.split()] for names in (inputs, outputs))
    return helper.make_graph(nodes, "inner", inputs, outputs, initializers)


async def run_each(model, all_feeds):
    """Each run's results, and the traces and readbacks that it took."""
    results, costs = [], []
    async with await onnxide.load(model, cpu_fallback=False, _debug={"poison": True}) as session:
        for feeds in all_feeds:
            traces, readbacks = session._traces, session.device._counters()["readbacks"]
            results.append(await session.run(feeds))
            readbacks = session.device._counters()["readbacks"] - readbacks
            costs.append({"traces": session._traces - traces, "readbacks": readbacks})
    return results, costs


def check_each(gpu, model, all_feeds):
    results, costs = gpu.call(run_each, model, all_feeds)
    assert_close(results, [oracle(model, feeds) for feeds in all_feeds])
    return costs


BRANCHES = {
    "then_branch": graph([node("Neg", "x", "a")], "", "a"),
    "else_branch": graph([node("Concat", "x x", "b", axis=0)], "", "b"),
}


def test_a_condition_on_data_traces_each_branch_once(gpu):
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("Less", "total zero", "negative"),
        node("If", "negative", "chosen", **BRANCHES),
        node("Exp", "chosen"),
    ]
    all_feeds = [{"x": np.full(n, n * (-1) ** n, np.float32)} for n in (2, 3, 4, 5)]
    model = make_model(nodes, all_feeds[0], {"zero": np.float32(0)}, free=True)
    costs = check_each(gpu, model, all_feeds)
    assert costs[2:] == [{"traces": 0, "readbacks": 2}] * 2


def test_a_condition_on_sizes_reads_nothing_back(gpu):
    nodes = [
        node("Size", "x", "n"),
        node("Less", "n four", "short"),
        node("If", "short", **BRANCHES),
    ]
    all_feeds = [{"x": random_array(n)} for n in (2, 7, 3, 9)]
    model = make_model(nodes, all_feeds[0], {"four": np.int64(4)}, free=True)
    costs = check_each(gpu, model, all_feeds)
    assert [cost["readbacks"] for cost in costs] == [1] * 4
    assert [cost["traces"] for cost in costs] == [1, 1, 0, 0]


def test_a_counted_loop_grows_a_value_with_one_trace_and_one_readback(gpu):
    steps = [
        node("Identity", "go", "go_"),
        node("Gather", "x i", "row"),
        node("Concat", "seen row", "more", axis=0),
        node("ReduceSum", "more", "total", keepdims=0),
    ]
    loop = node(
        "Loop", "n yes start", "all totals", body=graph(steps, "i go seen", "go_ more total")
    )
    all_feeds = [
        {"n": np.array(n), "x": random_array((9, 3)), "start": random_array(2)} for n in (3, 9, 0)
    ]
    model = make_model(loop, all_feeds[0], {"yes": np.array(True)}, free=True)
    assert check_each(gpu, model, all_feeds)[1] == {"traces": 0, "readbacks": 1}


def test_a_loop_ends_on_its_data_and_stacks_packed_types(gpu):
    steps = [
        node("Mul", "value factor", "next"),
        node("ReduceMax", "next", "peak", keepdims=0),
        node("Less", "peak limit", "go_"),
        node("Greater", "next limit", "flags"),
        node("Cast", "next", "halves", to=TensorProto.FLOAT16),
    ]
    body = graph(steps, "i go value", "go_ next flags halves", factor=np.float32(1.5))
    feeds = {"x": np.float32([1, 2, 3]), "limit": np.array(40, np.float32), "yes": np.array(True)}
    model = make_model(node("Loop", ["", "yes", "x"], "y all_flags all_halves", body=body), feeds)
    check_each(gpu, model, [feeds, feeds | {"limit": np.array(5, np.float32)}])


def test_nested_loops_with_a_branch_and_a_large_weight_inside(gpu):
    weight = random_array((160, 160)) / 13
    branches = {
        "then_branch": graph([node("MatMul", "u w", "product")], "", "product", w=weight),
        "else_branch": graph([node("Add", "u x", "total")], "", "total"),
    }
    steps = [
        node("Identity", "go__", "go___"),
        node("Less", "j i", "c"),
        node("If", "c", "v", **branches),
    ]
    inner = node("Loop", "n go t", "t_", body=graph(steps, "j go__ u", "go___ v"))
    outer = graph([node("Identity", "go", "go_"), inner], "i go t", "go_ t_")
    constants = {"n": np.int64(3), "yes": np.array(True)}
    check(gpu, node("Loop", "n yes x", body=outer), {"x": random_array((2, 160))}, constants)


def test_a_loop_collects_a_sequence(gpu):
    steps = [
        node("Identity", "go", "go_"),
        node("SequenceAt", "parts i", "part"),
        node("Neg", "part", "negated"),
        node("SequenceInsert", "so_far negated zero", "longer"),
    ]
    nodes = [
        node("SplitToSequence", "x two", "parts", axis=1),
        node("SequenceLength", "parts", "n"),
        node("SequenceEmpty", [], "none"),
        node("Loop", "n yes none", "all", body=graph(steps, "i go so_far", "go_ longer")),
        node("SequenceErase", "all", "most"),
        node("ConcatFromSequence", "most", axis=-1),
    ]
    constants = {"two": np.int64(2), "zero": np.int64(0), "yes": np.array(True)}
    all_feeds = [{"x": random_array((3, n))} for n in (7, 4)]
    check_each(gpu, make_model(nodes, all_feeds[0], constants, outputs=["y"], free=True), all_feeds)


RUNNING = graph([node("Add", "s a", "s_"), node("Mul", "s_ b", "out")], "s a b", "s_ out")


def test_scan_along_other_axes_in_both_directions(gpu):
    scan = node(
        "Scan",
        "first p q",
        "last y",
        body=RUNNING,
        num_scan_inputs=2,
        scan_input_axes=[1, 0],
        scan_input_directions=[1, 0],
        scan_output_axes=[-1],
        scan_output_directions=[1],
    )
    all_feeds = [
        {"first": random_array(3), "p": random_array((3, n)), "q": random_array((n, 3), seed=1)}
        for n in (4, 70, 0)
    ]
    model = make_model(scan, all_feeds[0], free={"p": [3, "n"], "q": ["n", 3]})
    results, costs = gpu.call(run_each, model, all_feeds)
    assert_close(results[:2], [oracle(model, feeds) for feeds in all_feeds[:2]])
    assert_close(results[2], {"last": all_feeds[2]["first"], "y": np.zeros((3, 0), np.float32)})
    assert costs[1]["traces"] == 0


def test_the_first_scan_takes_a_length_for_each_item(gpu):
    scan = node("Scan", "n first p q", "last y", body=RUNNING, num_scan_inputs=2, directions=[0, 1])
    feeds = {"n": np.array([4, 2]), "first": random_array((2, 3))}
    feeds |= {"p": random_array((2, 4, 3)), "q": random_array((2, 4, 3), seed=1)}
    check(gpu, scan, feeds, opset=8)


def test_an_endless_loop_can_be_cancelled(gpu):
    async def cancel(model):
        import asyncio

        feeds = {"x": np.ones(3, np.float32)}
        async with await onnxide.load(model, cpu_fallback=False) as session:
            endless = asyncio.ensure_future(session.run(feeds | {"n": np.int64(2**62)}))
            await asyncio.sleep(0.5)
            endless.cancel()
            return await session.run(feeds | {"n": np.int64(3)})

    body = graph([node("Identity", "go", "go_"), node("Neg", "v", "w")], "i go v", "go_ w")
    feeds = {"x": np.ones(3, np.float32), "n": np.array(3)}
    model = make_model(node("Loop", ["n", "", "x"], body=body), feeds)
    assert_close(gpu.call(cancel, model), {"y": -feeds["x"]})


def test_a_scan_output_that_changes_shape_is_an_error(gpu):
    steps = [
        node("Identity", "go", "go_"),
        node("Concat", "v v", "w", axis=0),
        node("Neg", "w", "z"),
    ]
    loop = node("Loop", ["n", "", "x"], "y all", body=graph(steps, "i go v", "go_ w z"))
    feeds = {"x": random_array(3)}
    with pytest.raises(onnxide.Error, match="scan output changed"):
        gpu.run(make_model(loop, feeds, {"n": np.int64(2)}), feeds)


def test_a_position_outside_a_sequence_is_an_error(gpu):
    nodes = [node("SequenceConstruct", "x x", "both"), node("SequenceAt", "both at")]
    feeds = {"x": random_array(3), "at": np.array(2)}
    with pytest.raises(onnxide.Error, match="position 2 is out of range"):
        gpu.run(make_model(nodes, feeds), feeds)


@pytest.mark.parametrize("restart", ["past", "new", "fixed"])
def test_a_kept_cache_that_one_branch_grows_and_the_other_replaces(gpu, restart):
    async def steps(model, feeds, choices):
        async with await onnxide.load(model, cpu_fallback=False) as session:
            kept = [feeds["past"]]
            for choice in choices:
                given = feeds | {"c": np.array(choice), "past": kept[-1]}
                kept.append((await session.run(given, keep=["y"]))["y"])
            return [await each.numpy() for each in kept[1:]]

    feeds = {"c": np.array(True), "past": random_array((2, 3, 4)), "new": random_array((2, 1, 4))}
    grow = graph([node("Concat", "past new", "grown", axis=-2)], "", "grown")
    replace = graph([node("Identity", restart, "same")], "", "same", fixed=np.ones((2, 2, 4), "f4"))
    switch = node("If", "c", then_branch=grow, else_branch=replace)
    model = make_model(switch, feeds, free={"past": [2, "length", 4]})
    choices, past = [False, True, True, False, False, True], feeds["past"]
    for choice, actual in zip(choices, gpu.call(steps, model, feeds, choices), strict=True):
        past = oracle(model, feeds | {"c": np.array(choice), "past": past})["y"]
        np.testing.assert_array_equal(actual, past)
