# mypy: disable-error-code="import-not-found"
"""Recipes for the broad set: full-size models of many families, with random weights.

Some go through each of torch's two exporters, since the two spell the same layer differently.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from onnxide_bench.models.export import fitted, without_nan_guards, write

Forward = Callable[..., Any]


def _called(model: Any, *inputs: Any) -> Any:
    return model(*inputs)


def _states(model: Any, *inputs: Any) -> Any:
    return model(*inputs).last_hidden_state


def _save(
    target: Path,
    model: Any,
    forward: Forward,
    example: dict[str, Any],
    free: dict[int, str] | None = None,
) -> None:
    """With `free` axes, through the older exporter. Without, through the newer one."""
    axes = dict.fromkeys(example, free) if free else None
    write(model, forward, example, target, ["output"], axes, dynamo=not free)
    without_nan_guards(target, target)


def _vision(
    target: Path, model: Any, forward: Forward = _called, side: int = 224, *, batched: bool = False
) -> None:
    example = {"pixel_values": torch.randn(1, 3, side, side)}
    _save(target, fitted(model, forward), forward, example, {0: "batch"} if batched else None)


def _timm(name: str) -> Any:
    import timm

    return timm.create_model(name)


def convnext(target: Path) -> None:
    _vision(target, _timm("convnext_tiny"))


def swin(target: Path) -> None:
    _vision(target, _timm("swin_tiny_patch4_window7_224"))


def mobilenet_v3(target: Path) -> None:
    _vision(target, _timm("mobilenetv3_large_100"), batched=True)


def vit(target: Path) -> None:
    _vision(target, _timm("vit_base_patch16_224"), batched=True)


def hiera(target: Path) -> None:
    """The image encoder of Segment Anything 2."""
    _vision(target, _timm("sam2_hiera_tiny"), lambda model, x: model.forward_features(x), 1024)


def resnext(target: Path) -> None:
    from torchvision.models import resnext50_32x4d

    _vision(target, resnext50_32x4d(), batched=True)


def ssdlite(target: Path) -> None:
    """Up to the boxes and scores: with random weights, suppression would turn on near ties."""
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    def forward(model: Any, x: Any) -> Any:
        found = model.head(list(model.backbone(x).values()))
        return torch.cat([found["bbox_regression"], found["cls_logits"].softmax(-1)], -1)

    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=21)
    _vision(target, model, forward, 640, batched=True)


def segformer(target: Path) -> None:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=19))
    _vision(target, model, lambda model, x: model(x).logits, 512)


def esrgan(target: Path) -> None:
    """Real-ESRGAN's generator of six blocks, which enlarges four times."""
    nn, activate = torch.nn, torch.nn.LeakyReLU(0.2)
    dense = [(64 + 32 * step, 32 if step < 4 else 64) for step in range(5)]
    widths = [(3, 64), *dense * 18, *[(64, 64)] * 4, (64, 3)]

    def forward(model: Any, x: Any) -> Any:
        layers = iter(model)
        x = first = next(layers)(x)
        for _ in range(6):
            block = x
            for _ in range(3):
                parts = [x]
                for _ in range(4):
                    parts.append(activate(next(layers)(torch.cat(parts, 1))))
                x = x + 0.2 * next(layers)(torch.cat(parts, 1))
            x = block + 0.2 * x
        x = first + next(layers)(x)
        for _ in range(2):
            x = activate(next(layers)(nn.functional.interpolate(x, scale_factor=2)))
        x = activate(next(layers)(x))
        return next(layers)(x)

    model = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in widths)
    example = {"pixel_values": torch.randn(1, 3, 16, 16)}
    _save(target, model, forward, example, {2: "height", 3: "width"})


def vae(target: Path) -> None:
    """Stable Diffusion's decoder."""
    from diffusers import AutoencoderKL

    model = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
    )
    example = {"latent": torch.randn(1, 4, 8, 8)}
    _save(target, model, lambda m, x: m.decode(x).sample, example, {2: "height", 3: "width"})


def unet(target: Path) -> None:
    """The distilled Stable Diffusion UNet of 323 million parameters, in float16."""
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        down_block_types=["CrossAttnDownBlock2D"] * 3,
        up_block_types=["CrossAttnUpBlock2D"] * 3,
        mid_block_type=None,
        block_out_channels=[320, 640, 1280],
        layers_per_block=1,
        cross_attention_dim=768,
    )

    def forward(model: Any, latent: Any, timestep: Any, text: Any) -> Any:
        return model(latent.half(), timestep, text.half()).sample.float()

    shapes = {"latent": (1, 4, 64, 64), "timestep": (1,), "text": (1, 77, 768)}
    _save(target, model.half(), forward, {name: torch.randn(s) for name, s in shapes.items()})


def _text(target: Path, model: Any, *shape: int) -> None:
    names = ("input_ids", "attention_mask")
    _save(target, model, _states, {name: torch.ones(shape, dtype=torch.int64) for name in names})


def bert(target: Path) -> None:
    from transformers import BertConfig, BertModel

    _text(target, BertModel(BertConfig()), 4, 512)


def modernbert(target: Path) -> None:
    from transformers import ModernBertConfig, ModernBertModel

    _text(target, ModernBertModel(ModernBertConfig()), 1, 2048)


def wav2vec2(target: Path) -> None:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    example = {"input_values": torch.randn(1, 160_000)}
    _save(target, Wav2Vec2Model(Wav2Vec2Config()), _states, example)
