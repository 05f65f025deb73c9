"""Small networks for pictures and sound. Each function gives a `Network`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn
from weights import with_random_weights


class Network(NamedTuple):
    module: nn.Module
    forward: Callable
    """From the module and the inputs, to a tuple of outputs."""
    outputs: list[str]
    feeds: list[dict]
    """At two sizes. The first is the exporter's example, and axes on which they differ are free."""


def _pictures(*shapes):
    return [{"pixel_values": torch.randn(batch, 3, *sides)} for batch, *sides in shapes]


def _transformer(name, **settings):
    import transformers

    kind = getattr(transformers, name)
    return with_random_weights(kind, kind.config_class(**settings))


def detr():
    from transformers import ResNetConfig

    backbone = ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_features=["stage2"]
    )
    halves = {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 64}.items()
    }
    settings = {"backbone_config": backbone, "d_model": 32, "num_queries": 10, "num_labels": 7}
    feeds = _pictures((2, 48, 64), (1, 70, 41))
    for each in feeds:
        each["pixel_mask"] = torch.ones_like(each["pixel_values"][:, 0], dtype=torch.int64)
        each["pixel_mask"][-1, :, -12:] = 0
    model = _transformer("DetrForObjectDetection", **settings, **halves)
    return Network(model, lambda m, *inputs: m(*inputs)[:2], ["logits", "pred_boxes"], feeds)


def sam():
    """With a window that does not divide the picture, and every kind of point."""
    sides = {"image_size": 64, "patch_size": 8}
    eyes = {"hidden_size": 32, "output_channels": 32, "mlp_dim": 64, "num_pos_feats": 16}
    eyes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    model = _transformer(
        "SamModel",
        vision_config=sides | eyes | {"window_size": 3, "global_attn_indexes": [1]},
        prompt_encoder_config=sides | {"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 64, "num_attention_heads": 2}
        | {"num_hidden_layers": 1, "iou_head_hidden_dim": 32},
    )
    feeds = _pictures((1, 64, 64), (1, 64, 64))
    for each, labels in zip(feeds, ([1, 0], [1, 1, 0, -1, -10])):
        each["input_points"] = 64 * torch.rand(1, 1, len(labels), 2)
        each["input_labels"] = torch.tensor([[labels]])
    return Network(model, lambda m, *inputs: m(*inputs)[:2], ["iou_scores", "pred_masks"], feeds)


def depth_anything():
    from transformers import Dinov2Config

    layers = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    backbone = Dinov2Config(
        **layers, image_size=56, out_indices=[1, 2], reshape_hidden_states=False
    )
    model = _transformer(
        "DepthAnythingForDepthEstimation",
        backbone_config=backbone,
        reassemble_hidden_size=32,
        reassemble_factors=[2, 0.5],
        neck_hidden_sizes=[8, 16],
        fusion_hidden_size=16,
        head_hidden_size=8,
    )
    model.head.conv3.bias.data.fill_(2.0)  # Or the last ReLU leaves little.
    feeds = _pictures((2, 56, 84), (1, 70, 42))
    return Network(model, lambda m, x: m(x)[:1], ["predicted_depth"], feeds)


def _enlarged(x, like):
    return nn.functional.interpolate(x, size=like.shape[2:], mode="bilinear")


def _halved(x):
    return nn.functional.max_pool2d(x, 2, ceil_mode=True)


def _layer(inputs, outputs, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class _U(nn.Module):
    """A block of U²-Net: a small U-Net, added to its own input."""

    def __init__(self, inputs):
        super().__init__()
        self.enter, self.first, self.second = _layer(inputs, 8), _layer(8, 4), _layer(4, 4)
        self.bottom, self.up, self.leave = _layer(4, 4, 2), _layer(8, 4), _layer(8, 8)

    def forward(self, x):
        x = self.enter(x)
        first = self.first(x)
        second = self.second(_halved(first))
        up = self.up(torch.cat([self.bottom(second), second], 1))
        return x + self.leave(torch.cat([_enlarged(up, first), first], 1))


def u2net():
    """Two levels of the nested U of Qin et al. (2020), with its side outputs."""

    def layers():
        sides = (nn.Conv2d(8, 1, 3, padding=1) for _ in range(2))
        return nn.ModuleList([_U(3), _U(8), _U(16), *sides, nn.Conv2d(2, 1, 1)])

    def forward(model, x):
        encode, bottom, decode, fine_side, coarse_side, fuse = model
        fine = encode(x)
        coarse = bottom(_halved(fine))
        fine = decode(torch.cat([_enlarged(coarse, fine), fine], 1))
        sides = [fine_side(fine), _enlarged(coarse_side(coarse), x)]
        return fuse(torch.cat(sides, 1)).sigmoid(), sides[1].sigmoid()

    feeds = _pictures((2, 32, 40), (1, 45, 27))
    return Network(with_random_weights(layers), forward, ["mask", "side"], feeds)


_DIFFUSION = {"block_out_channels": [16, 32], "layers_per_block": 1, "norm_num_groups": 4}


def unet():
    from diffusers import UNet2DConditionModel

    model = with_random_weights(
        UNet2DConditionModel,
        down_block_types=["DownBlock2D"] * 2,
        up_block_types=["UpBlock2D"] * 2,
        cross_attention_dim=24,
        attention_head_dim=2,
        **_DIFFUSION,
    )
    feeds = [
        {
            "sample": torch.randn(batch, 4, *sides),
            "timestep": torch.tensor([step]),
            "encoder_hidden_states": torch.randn(batch, words, 24),
        }
        for batch, sides, step, words in ((2, (8, 12), 981, 7), (1, (16, 10), 21, 11))
    ]
    return Network(model, lambda m, *inputs: m(*inputs)[:1], ["noise"], feeds)


def vae():
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2}
    blocks |= {"up_block_types": ["UpDecoderBlock2D"] * 2}

    def forward(model, x):
        latent = model.encode(x).latent_dist.mode()
        return latent, model.decode(latent).sample

    model = with_random_weights(AutoencoderKL, **blocks, **_DIFFUSION)
    return Network(model, forward, ["latent", "sample"], _pictures((2, 16, 24), (1, 22, 12)))


def wav2vec2():
    model = _transformer(
        "Wav2Vec2ForCTC",
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        conv_dim=[16] * 3,
        conv_kernel=[10, 3, 2],
        conv_stride=[5, 2, 2],
        num_attention_heads=2,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    )
    feeds = [{"input_values": torch.randn(shape)} for shape in ((2, 400), (1, 1013))]
    return Network(model, lambda m, x: m(x)[:1], ["logits"], feeds)
