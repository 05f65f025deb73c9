"""Transforms are held to NumPy in float64, which is more exact than onnxruntime's float32."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, oracle
from tests.spatial.draws import Draw, int64, run_each, seeds


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def assert_spectrum(actual, expected, dtype):
    """Each bin sums the whole signal, so its error goes with the size of the whole spectrum."""
    __tracebackhide__ = True
    parts = [expected.real, expected.imag] if np.iscomplexobj(expected) else [expected]
    typical = np.sqrt(np.mean(np.abs(expected) ** 2)) if expected.size else 0
    rtol = 1e-3 if dtype == np.float16 else 1e-6
    assert_close(actual, np.stack(parts, -1).astype(dtype), rtol=rtol, atol=4e-6 * typical)


@pytest.mark.parametrize(
    ("length", "inverse"),
    [
        (1, 0),
        (2, 1),
        (400, 0),
        (512, 1),
        (1001, 0),
        (17, 1),
        pytest.param(2 * 509, 0, marks=pytest.mark.slow),
        (6000, 1),
        pytest.param(10007, 0, marks=pytest.mark.slow),
    ],
)
def test_any_length(gpu, length, inverse):
    feeds = {"x": Draw(length).normal(3, length, 2)}
    y = gpu.run(make_model(node("DFT", "x", inverse=inverse), feeds), feeds)["y"]
    assert_spectrum(y, (np.fft.ifft if inverse else np.fft.fft)(as_complex(feeds["x"])), np.float32)


def test_with_little_workgroup_memory(gpu):
    feeds = {"x": Draw(0).normal(1, 256 * 256 * 3, 1)}
    limits = {"maxComputeWorkgroupStorageSize": 4096, "maxComputeInvocationsPerWorkgroup": 64}
    y = gpu.run(make_model(node("DFT", "x", onesided=1), feeds), feeds, limits=limits)["y"]
    assert_spectrum(y, np.fft.rfft(as_complex(feeds["x"]).real), np.float32)


@seeds(12)
def test_every_form(gpu, seed):
    draw = Draw(seed)
    inverse, onesided, opset = seed % 2, seed // 2 % 2, draw.choice([17, 20])
    dtype = np.float16 if seed // 4 % 2 else np.float32
    shape = draw.sizes(draw.randint(2, 3), 2, 20)
    axis = draw.randrange(len(shape))
    parts = 1 + inverse if onesided else draw.randint(1, 2)
    feeds, length = {"x": draw.normal(*shape, parts, dtype=dtype)}, draw.choice([None, 7, 12, 23])
    if length:
        feeds["n"] = np.int64(length)
    inputs, named = ["x", "n" if length else ""], draw.choice([axis, axis - len(shape) - 1])
    inputs, attributes = (inputs, {"axis": named}) if opset == 17 else ([*inputs, "axis"], {})
    dft = node("DFT", inputs, inverse=inverse, onesided=onesided, **attributes)
    model = make_model(
        dft, feeds, {"axis": np.int64(named)}, opset=opset, free=seed % 3 == 0 or None
    )
    function = [np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft][seed % 4]
    signal = as_complex(feeds["x"])
    expected = function(signal.real if parts == 1 else signal, length, axis)
    assert_spectrum(gpu.run(model, feeds, features=[])["y"], expected, dtype)


@pytest.mark.slow
def test_free_length_is_traced_once_an_octave(gpu):
    all_feeds = [{"x": Draw(0).normal(2, length, 1)} for length in (40, 33, 64, 65, 1)]
    model = make_model(node("DFT", "x"), all_feeds[0], free={"x": ["batch", "length", 1]})
    results, traces, _ = gpu.call(run_each, model, all_feeds)
    for result, feeds in zip(results, all_feeds):
        assert_spectrum(result["y"], np.fft.fft(as_complex(feeds["x"])), np.float32)
    assert traces[1:] == [0, 0, 1, 1]


@seeds(6)
def test_stft(gpu, seed):
    draw = Draw(seed)
    length, step, onesided = draw.choice([16, 20, 37]), draw.randint(1, 25), draw.flag()
    dtype, parts = [np.float32, np.float16][seed % 2], 1 if onesided else draw.randint(1, 2)
    feeds = {"x": draw.normal(2, draw.randint(37, 90), parts, dtype=dtype)}
    constants = {
        "step": np.int64(step),
        "n": np.int64(length),
        "w": draw.normal(length, dtype=dtype),
    }
    inputs = [["w"], ["", "n"], ["w", "n"]][seed % 3]
    stft = node("STFT", ["x", "step", *inputs], onesided=onesided)
    model = make_model(stft, feeds, constants, free={"x": ["batch", "time", parts]})
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(feeds["x"]), length, 1)[:, ::step]
    expected = np.fft.fft(frames * (constants["w"] if "w" in inputs else 1))
    bins = length // 2 + 1 if onesided else length
    assert_spectrum(gpu.run(model, feeds, features=[])["y"], expected[..., :bins], dtype)


def test_stft_of_any_signal_length_is_one_dispatch(gpu):
    all_feeds = [{"x": Draw(0).normal(1, samples)} for samples in (1000, 400, 2345)]
    nodes = [node("HannWindow", "n", "window"), node("STFT", "x step window n")]
    constants = {"n": np.int64(400), "step": np.int64(160)}
    model = make_model(nodes, all_feeds[0], constants, free=True)
    results, traces, dispatches = gpu.call(run_each, model, all_feeds)
    for result, feeds in zip(results, all_feeds):
        frames = np.lib.stride_tricks.sliding_window_view(feeds["x"], 400, 1)[:, ::160]
        assert_spectrum(result["y"], np.fft.rfft(frames * np.hanning(401)[:400]), np.float32)
    assert (traces[1:], dispatches[1:]) == ([0, 0], [1, 1])


def test_empty_bins_of_short_frames_have_the_oracles_phase(gpu):
    """Most bins of a constant are zero in theory. Vocoders divide their parts by each other."""
    feeds = {"x": np.full((1, 40), -0.03, np.float32)}
    constants = {"step": np.int64(5), "window": np.float32(np.hanning(21)[:20])}
    model = make_model(node("STFT", "x step window"), feeds, constants)
    actual, expected = as_complex(gpu.run(model, feeds)["y"]), as_complex(oracle(model, feeds)["y"])
    assert np.abs(actual).min() > 0
    assert np.median(np.abs(np.angle(actual / expected))) < 0.3


def test_empty_bins_of_short_frames_hold_no_rounding_of_the_device(gpu):
    """So they keep their phase at any level, and cannot both cancel to the zeros of 0 / 0."""
    levels = Draw(0).normal(50, 1)
    feeds = {"x": np.repeat(levels, 20, axis=1)}
    constants = {"step": np.int64(5), "window": np.float32(np.hanning(21)[:20])}
    model = make_model(node("STFT", "x step window"), feeds, constants)
    gains = as_complex(gpu.run(model, feeds)["y"])[:, 0] / levels
    np.testing.assert_allclose(gains / gains[0], 1, atol=1e-6)


async def places_without_emulation(model, feeds):
    import onnxide

    device = await onnxide.request_device(features=[])
    async with await onnxide.load(model, device=device, emulate_f16=False) as session:
        outputs = await session.run(feeds)
        rows = {row.op: (row.place, row.reason) for row in session.placement()}
    device.destroy()
    return outputs, rows


def test_float16_goes_to_the_cpu_without_emulation(gpu):
    feeds = {"x": Draw(0).normal(1, 16, 1, dtype=np.float16), "v": Draw(1).normal(3)}
    nodes = [node("DFT", "x"), node("STFT", ["x", "n", "", "n"], "z"), node("Relu", "v", "w")]
    model = make_model(nodes, feeds, {"n": np.int64(8)})
    outputs, rows = gpu.call(places_without_emulation, model, feeds)
    assert [rows[name][0] for name in ("DFT", "STFT", "Relu")] == ["cpu", "cpu", "gpu"]
    assert "shader-f16" in rows["DFT"][1]
    assert_spectrum(outputs["y"], np.fft.fft(as_complex(feeds["x"])), np.float16)
    with pytest.raises(onnxide.UnsupportedError, match=r"(?s)DFT.*STFT"):
        gpu.run(model, feeds, features=[], emulate_f16=False)


@pytest.mark.parametrize("size", [2, 31, 400])
def test_windows(gpu, size):
    names = ("HannWindow", "HammingWindow", "BlackmanWindow")
    nodes = [node(name, "n", f"{name}{p}", periodic=p) for name in names for p in (0, 1)]
    check(gpu, nodes, {"n": np.int32(size)})


@pytest.mark.parametrize(
    ("bins", "length", "low", "high"), [(80, 400, 0, 8000), (13, 63, 133, 6855)]
)
def test_mel_weights(gpu, bins, length, low, high):
    feeds = dict(zip(("bins", "length", "rate"), int64(bins, length, 16000)))
    feeds |= {"low": np.float32(low), "high": np.float32(high)}
    check(gpu, node("MelWeightMatrix", list(feeds)), feeds)


def test_frame_longer_than_the_signal(gpu):
    feeds = {"x": Draw(0).normal(1, 5, 1), "n": np.int64(8)}
    with pytest.raises(onnxide.Error, match="longer than the signal"):
        gpu.run(make_model(node("STFT", ["x", "n", "", "n"]), feeds), feeds)
