"""Kokoro, whose waveform onnxruntime itself does not reproduce. Opt-in: `--models`.

The model takes the phase of rounding noise, and in int8 it rounds at every layer. Moving its
weights by one unit in the last place gives another waveform, and in int8 even another length.
So each stage is checked strictly on its own, and the whole against what such a move does.
"""

import numpy as np
import onnx
import pytest

from onnxide_bench.models.agreement import Correlation, Cosine, Within
from onnxide_bench.models.catalogue import MODELS
from onnxide_bench.models.oracle import Oracle
from tests.models.forcing import cut, jittered, operands_of, probe, results_of, with_forced

pytestmark = [pytest.mark.models, pytest.mark.time_limit(1200)]

SEEDS = range(4)
MARGIN = 2
"""Over the worst of the oracle's own runs. From seed to seed, those vary by more than this."""


@pytest.mark.parametrize("name", ["kokoro", "kokoro-int8"])
def test_each_stage_on_the_oracles_values(gpu, name):
    model, feeds = onnx.load(MODELS[name].path()), MODELS[name].feeds(sentence=2)
    recurrent = results_of(model, "DynamicQuantizeLSTM")
    cuts = [
        *operands_of(model, "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round", "Resize"),
        *operands_of(model, "CumSum", "STFT"),
        *results_of(model, "Resize", "STFT"),
        *recurrent,
    ]
    expected = Oracle(probe(model, cuts)).run(feeds)
    values = {each: expected[each] for each in cuts}
    actual = gpu.run(cut(model, values), with_forced(feeds, values))
    for each in expected:
        # These round their own state at every step, where no cut can reach.
        agreement = Cosine(0.99999) if each in recurrent else Within(of_peak=2e-4)
        agreement(actual[each], expected[each], each)


def _loss(a, b):
    return 1 - np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_float_is_as_near_to_the_oracle_as_the_oracle_to_itself(gpu):
    path, feeds = MODELS["kokoro"].path(), MODELS["kokoro"].feeds()
    model, expected = onnx.load(path), Oracle(path).run(feeds)
    others = (Oracle(jittered(model, seed)).run(feeds) for seed in SEEDS)
    floor = max(_loss(run["waveform"], expected["waveform"]) for run in others)
    Correlation(min(0.999, 1 - MARGIN * floor)).check(gpu.run(path, feeds), expected)


def _spectrogram(waveform):
    frames = np.lib.stride_tricks.sliding_window_view(waveform[0], 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def test_int8_is_as_near_to_the_oracle_as_the_oracle_to_itself(gpu):
    path, feeds = MODELS["kokoro-int8"].path(), MODELS["kokoro-int8"].feeds()
    model = onnx.load(path)
    (durations,) = operands_of(model, "Round")
    probed = probe(model, [durations])
    others = [Oracle(jittered(probed, seed)).run(feeds) for seed in SEEDS]
    follower = Oracle(cut(model, {durations: others[0][durations]}))

    def distances(run):
        """In durations, and in sound once the oracle speaks with the same durations."""
        expected = follower.run(with_forced(feeds, {durations: run[durations]}))
        assert run["waveform"].shape == expected["waveform"].shape
        sounds = [_spectrogram(each["waveform"]) for each in (run, expected)]
        Cosine(0.97)(*sounds)
        return np.std(run[durations] - expected[durations]), _loss(*sounds)

    floor = np.max([distances(run) for run in others], axis=0)
    ours = distances(gpu.run(path, feeds, outputs=["waveform", durations]))
    np.testing.assert_array_less(ours, MARGIN * floor)
