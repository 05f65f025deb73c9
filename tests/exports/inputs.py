"""Inputs for optimum's exports, which names them after what they hold."""

import numpy as np

SIZES = [(1, 7), (3, 21)]
"""The batch, and the length of a text."""


def encoder_feeds(model, batch, length, sides=(32, 32)):
    """The last text of a batch is padded. `sides` are a picture's, where the file has none."""
    random, feeds = np.random.default_rng(length), {}
    mask = np.ones((batch, length), np.int64)
    mask[1:][-1:, length // 2 :] = 0
    for value in model.graph.input:
        fixed = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        match value.name:
            case "input_ids":
                ids = random.integers(3, 100, mask.shape)
                ids[np.arange(batch), mask.sum(1) - 1] = 2
                feeds[value.name] = ids * mask
            case "attention_mask":
                feeds[value.name] = mask
            case "token_type_ids":
                feeds[value.name] = random.integers(0, 2, mask.shape)
            case "pixel_values":
                feeds[value.name] = random.standard_normal((batch, 3, *sides), np.float32)
            case "input_features":
                feeds[value.name] = random.standard_normal((batch, *fixed[1:]), np.float32)
    return feeds


def heard(decoder, feeds, outputs):
    """What a decoder takes of its encoder's feeds and outputs."""
    told = {"encoder_hidden_states": outputs["last_hidden_state"]}
    if any(value.name == "encoder_attention_mask" for value in decoder.graph.input):
        told["encoder_attention_mask"] = feeds["attention_mask"]
    return told
