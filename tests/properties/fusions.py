"""Random networks of the motifs that rules and shared dispatches look for, and near misses."""

from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from tests.properties.images import Images
from tests.properties.tokens import Tokens
from tests.rig.models import make_model


class Sample(NamedTuple):
    model: ModelProto
    all_feeds: list
    tolerance: float


def sample(seed, *, widened=False):
    """A model, and feeds for several runs. Some fix their sizes, and some are float16.

    With `widened`, those are float32 with the same values.
    """
    grid = np.float16 if seed % 7 in (1, 5) else np.float32
    network = (Images if seed % 3 == 2 else Tokens)(seed, grid, np.float32 if widened else grid)
    feeds, declared, outputs = network.build()
    outputs = [*dict.fromkeys(outputs + network.shared())]
    if network.maybe(0.25):
        feeds, declared = feeds[:1], feeds[0]["x"].shape
    free = {"x": declared}
    model = make_model(network.nodes, feeds[0], network.constants, outputs=outputs, free=free)
    return Sample(model, feeds, network.tolerance)
