"""Shape arithmetic stays on the host, whichever operators an exporter routes it through."""

import numpy as np

from tests.movement.helpers import expected, i64, observe
from tests.rig.models import assert_close, make_model, node, random_array


def test_sizes_fold_through_movement_operators(gpu):
    nodes = [
        node("Shape", "x", "sizes"),
        node("Tile", "sizes two", "tiled"),
        node("Split", "tiled", "left right", num_outputs=2),
        node("Pad", "left ones", "padded"),
        node("CumSum", "padded zero", "summed", exclusive=1),
        node("ScatterND", "summed places right", "scattered"),
        node("Reshape", "scattered square", "matrix"),
        node("Transpose", "matrix", "turned"),
        node("GatherElements", "turned order", "picked"),
        node("GatherND", "picked places_again", "rows"),
        node("Compress", "rows keep", "kept"),
        node("Slice", "kept last lowest first last", "flipped"),
        node("Concat", "flipped two", "pads", axis=0),
        node("Pad", "x pads", mode="edge"),
    ]
    constants = {
        "two": i64(2),
        "ones": i64(1, 1),
        "zero": np.array(0),
        "places": i64(1, -4)[:, None],
        "square": i64(2, 2),
        "order": i64(1, 0, 0, -1).reshape(2, 2),
        "places_again": i64(1, 0)[:, None],
        "keep": np.array([True, False, True, True]),
        "last": i64(-1),
        "lowest": i64(-(2**63)),
        "first": i64(0),
    }
    runs = [{"x": random_array(shape)} for shape in ((2, 3), (5, 1))]
    model = make_model(nodes, runs[0], constants, free=True)
    reports = gpu.call(observe, [(model, runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"], expected(model, feeds))
        assert (report["dispatches"], report["readbacks"]) == (1, 1)
    assert not reports[1]["traces"]


def test_choices_among_sizes_stay_on_the_host(gpu):
    nodes = [
        node("Shape", "x", "sizes"),
        node("ArgMax", "sizes", "longest"),
        node("Gather", "sizes longest", "most"),
        node("TopK", "sizes two", "sorted order", largest=0),
        node("OneHot", "longest two sorted", "hot"),
        node("ReduceMean", "sizes", "mean"),
        node("Cast", "sizes", "reals", to=1),
        node("Mul", "reals half", "halves"),
        node("Round", "halves", "rounded"),
        node("Cast", "rounded", "whole", to=7),
        node("Squeeze", "hot", "pair"),
        node("Add", "pair order", "a"),
        node("Add", "a most", "b"),
        node("Add", "b mean", "c"),
        node("Add", "c whole", "repeats"),
        node("Tile", "x repeats"),
    ]
    runs = [{"x": random_array(shape)} for shape in ((2, 3), (5, 1), (3, 3))]
    model = make_model(nodes, runs[0], {"two": i64(2), "half": np.float32(0.5)}, free=True)
    reports = gpu.call(observe, [(model, runs)])
    for report, feeds in zip(reports, runs):
        assert_close(report["outputs"], expected(model, feeds))
        assert (report["dispatches"], report["readbacks"]) == (1, 1)
    assert not any(report["traces"] for report in reports[1:])


def test_thousands_of_slices_in_a_row(gpu):
    nodes = [node("Slice", f"x{i} one end", f"x{i + 1}") for i in range(2000)]
    feeds = {"x0": random_array((2005,))}
    model = make_model(nodes, feeds, {"one": i64(1), "end": i64(2**63 - 1)}, free=True)
    assert_close(gpu.run(model, feeds)["x2000"], feeds["x0"][2000:])
