"""`onnxide.display`, on the host."""

import base64
import builtins
import io
import re
import wave
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from onnxide import display
from onnxide.errors import InputError, LimitError
from onnxide.runtime.reports import ValueInfo

MARKUP = '"><script>alert(1)</script>'


def spec(name, dtype, *shape):
    return ValueInfo(name, np.dtype(dtype), shape)


def text_of(html):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", html).split())


def embedded(html):
    return base64.b64decode(re.search(r'base64,([^"]*)', html)[1])


def pixels_of(png):
    width, height = np.frombuffer(png[16:24], ">u4")
    rows = np.frombuffer(zlib.decompress(png[41:-16]), np.uint8).reshape(height, -1)
    return rows[:, 1:].reshape(height, width, -1)


def test_every_name_from_a_model_stays_text():
    value = spec(MARKUP, "float32", MARKUP)
    named = {MARKUP: MARKUP}
    session = SimpleNamespace(inputs=[value], outputs=[], operators={MARKUP: 1}, metadata=named)
    placed = SimpleNamespace(node=MARKUP, op=MARKUP, place="cpu", reason=MARKUP)
    dispatch = SimpleNamespace(kernel=MARKUP, nodes=[MARKUP], milliseconds=0.0)
    pages = [
        display.session_html(session),
        display.placement_html([placed]),
        display.profile_html(SimpleNamespace(dispatches=[dispatch])),
        display.shaders_html([f"// {MARKUP}\n{MARKUP}"]),
        display.device_html(SimpleNamespace(info=named, features=[MARKUP], limits=named)),
        display.Preview({MARKUP: np.array([MARKUP], object)})._repr_html_(),
        display.Table([named])._repr_html_(),
        display.Bars([MARKUP], [1])._repr_html_(),
        display.Heatmap([[1]], caption=MARKUP)._repr_html_(),
        display.Progress(MARKUP)._repr_html_(),
    ]
    for page in pages:
        assert "<script" not in page
        assert "&lt;script&gt;" in page


def test_placement_lists_cpu_nodes_first_however_many_there_are():
    places = ["gpu"] * 900 + ["cpu"]
    rows = [
        SimpleNamespace(node=f"n{i}", op="Op", place=p, reason="") for i, p in enumerate(places)
    ]
    text = text_of(display.placement_html(rows))
    assert text.startswith("901 nodes gpu 900 host 0 cpu 1")
    assert "Why n900 Op cpu n0 Op gpu" in text


def test_a_profile_sums_time_by_kernel():
    times = [("add", 1.0), ("matmul", 4.0), ("add", 2.0)]
    dispatches = [SimpleNamespace(kernel=k, nodes=["n"], milliseconds=time) for k, time in times]
    text = text_of(display.profile_html(SimpleNamespace(dispatches=dispatches)))
    assert text.startswith("7 ms on the GPU 3 dispatches matmul &times; 1 4 ms add &times; 2 3 ms")


def test_images_take_either_layout_and_either_range():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    for form in (pixels, pixels / 255, pixels * 1.0, pixels.transpose(2, 0, 1)[None]):
        assert np.array_equal(pixels_of(display.Image(form)._repr_png_()), pixels)


def test_a_heatmap_gets_lighter_with_the_value_and_marks_nan():
    colours = pixels_of(embedded(display.Heatmap([[0, 1, 2, np.nan]])._repr_html_()))[0]
    assert np.all(np.diff(colours[:3].sum(axis=1, dtype=int)) > 0)
    assert len(np.unique(colours, axis=0)) == 4


def test_an_image_marks_nan_and_takes_any_range():
    assert pixels_of(display.Image([[np.nan, 1]])._repr_png_()).tolist() == [
        [[0, 200, 200], [255] * 3]
    ]
    scaled = display.Image([[-4, 0, 6]], low=-4, high=6)
    assert pixels_of(scaled._repr_png_()).ravel().tolist() == [0, 102, 255]


@pytest.mark.parametrize("odd", [5.0, -5.0, np.nan, -np.inf])
@pytest.mark.parametrize("shape", [(2, 5000), (5000, 2), (1100, 1100)])
def test_a_large_heatmap_keeps_a_single_odd_value(shape, odd):
    values = np.zeros(shape)
    values[-1, -1] = odd
    colours = pixels_of(embedded(display.Heatmap(values)._repr_html_()))
    assert np.argwhere((colours != colours[0, 0]).any(axis=2)).tolist() == [
        [colours.shape[0] - 1, colours.shape[1] - 1]
    ]


@pytest.mark.parametrize("number", [19999.99, np.float32(19999.99), 1234567.25, 20261229, 1e-7])
def test_numbers_keep_their_digits(number):
    widgets = [
        display.Table([{"price": number}]),
        display.Bars(["price"], [number]),
        display.Heatmap(np.array([[number]])),
        display.Preview(np.array([number])),
    ]
    for widget in widgets:
        assert text_of(widget._repr_html_()).split()[-1] == str(number)


def test_a_table_takes_rows_or_columns():
    for table in (
        display.Table([{"a": 1, "b": "xy"}, {"a": 2, "b": "z"}]),
        display.Table({"a": np.array([1, 2]), "b": ["xy", "z"]}),
        display.Table([[1, "xy"], (2, "z")], headings="ab"),
    ):
        assert repr(table) == "a\tb\n1\txy\n2\tz"
    assert text_of(display.Table([[1, 2], [3, 4]])._repr_html_()) == "1 2 3 4"


def test_bars_start_at_zero_and_infinity_fills_its_side():
    html = display.Bars("abcde", [-2, 1, np.inf, -np.inf, np.nan])._repr_html_()
    spans = np.array(re.findall(r"margin-left: ([\d.]+)%; width: ([\d.]+)%", html), float)
    assert spans.tolist() == [[0, 50], [50, 25], [50, 50], [0, 50], [50, 0]]


def test_stereo_has_both_channels_in_either_layout():
    frames = np.int16([[0, 100], [0, -200], [0, 300]])
    for samples in (frames, frames.T):
        html = display.Audio(samples, 8000)._repr_html_()
        assert html.count("<polygon") == 2
        with wave.open(io.BytesIO(embedded(html))) as file:
            assert file.readframes(9) == frames.tobytes()


def test_audio_is_a_wav_file_that_does_not_clip():
    with wave.open(io.BytesIO(embedded(display.Audio([0, 1, -2], 8000)._repr_html_()))) as file:
        assert file.getframerate() == 8000
        assert np.frombuffer(file.readframes(9), "<i2").tolist() == [0, 16384, -32767]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array(1.5, np.float16), "float16 scalar 1.5"),
        (np.array([2**63 - 1]), "int64 1 9223372036854775807"),
        (np.array([[True, False]]), "bool 1 × 2 True False"),
        (np.array([np.nan, -np.inf]), "float64 2 nan -inf"),
        (np.zeros((0, 3)), "float64 0 × 3 []"),
        (np.r_[np.arange(99.0), np.inf], "min 0 mean 49 max 98 1 NaN or infinite"),
        (np.full((20, 20), np.nan), "400 NaN or infinite"),
        (np.ones((2, 3, 20, 20), np.uint8), "The first of 6 matrices"),
    ],
)
def test_previews(array, expected):
    assert expected in text_of(display.Preview(array)._repr_html_())


@pytest.mark.parametrize(
    "make",
    [
        lambda: display.Image(np.zeros((5, 5, 5))),
        lambda: display.Image([["a"]]),
        lambda: display.Heatmap([1, 2]),
        lambda: display.Audio(np.zeros((9, 3)), 8000),
        lambda: display.Audio([0, np.inf], 8000),
        lambda: display.Image([[-2.1, 2.6]]),
        lambda: display.Image([[0, 4000]]),
        lambda: display.Table({"a": [1], "b": [1, 2]}),
        lambda: display.Table([[1, 2]], headings=["a"]),
        lambda: display.Audio([0.0], 0),
        lambda: display.Bars(["a"], [1, 2]),
    ],
)
def test_wrong_shapes_are_refused(make):
    with pytest.raises(InputError):
        make()


def test_progress_updates_one_output_seldom_and_always_at_the_end(monkeypatch):
    updates = []
    handle = SimpleNamespace(update=lambda bar: updates.append(repr(bar)))
    monkeypatch.setattr(builtins, "display", lambda bar, display_id: handle, raising=False)
    monkeypatch.setattr("time.monotonic", lambda: 0.0)
    bar = display.Progress("Model")
    for done in range(1000, 9001, 1000):
        bar(done, 9000)
    assert updates == ["Model: 1.0 kB of 9.0 kB", "Model: 9.0 kB"]


def test_example_feeds_guess_sizes_that_fit_together():
    inputs = [
        spec("pixels", "float16", "n", 3, None, None),
        spec("ids", "int64", "batch", "length"),
        spec("mask", "bool", "batch", "length"),
        spec("cache", "float32", "batch", 2, "past_length", "head_size"),
        spec("scalar", "float32"),
    ]
    session = SimpleNamespace(inputs=inputs)
    feeds = display.example_feeds(session, {"length": 5})
    assert [array.dtype for array in feeds.values()] == [item.dtype for item in inputs]
    shapes = [array.shape for array in feeds.values()]
    assert shapes == [(1, 3, 224, 224), (1, 5), (1, 5), (1, 2, 0, 64), ()]
    assert feeds["mask"].all()
    with pytest.raises(InputError, match="lenght"):
        display.example_feeds(session, {"lenght": 5})
    with pytest.raises(LimitError, match="'ids'"):
        display.example_feeds(session, {"length": 2**40})
