"""torch's two exporters, then onnxruntime's optimiser or static quantiser.

A variant is EXPORTER-CONVERSION. Inputs at two sizes lie beside the model, as `feeds-N.npz`.
"""

import shutil

import conversions
import networks
import numpy as np
import torch
from serving import serve, source_of


class _Whole(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.model, self.compute = network.module, network.forward

    def forward(self, *inputs):
        return self.compute(self.model, *inputs)


def _export(network, dynamo, folder):
    example, other = network.feeds
    free = {
        name: {i: f"{name}_{i}" for i, size in enumerate(x.shape) if size != other[name].shape[i]}
        for name, x in example.items()
    }
    how = {"dynamic_shapes": (tuple(free.values()),)} if dynamo else {"dynamic_axes": free}
    with torch.no_grad():
        torch.onnx.export(
            _Whole(network).eval(),
            tuple(example.values()),
            folder / "model.onnx",
            input_names=list(example),
            output_names=network.outputs,
            dynamo=dynamo,
            opset_version=None if dynamo else 17,
            **how,
        )
    for i, feeds in enumerate(network.feeds):
        np.savez(folder / f"feeds-{i}.npz", **{name: x.numpy() for name, x in feeds.items()})


def export(architecture, variant, folder):
    exporter, conversion = variant.split("-")
    if conversion == "fp32":
        torch.manual_seed(0)
        network = getattr(networks, architecture.replace("-", "_"))()
        return _export(network, exporter == "dynamo", folder)
    source = source_of(export, architecture, f"{exporter}-fp32")
    conversions.convert(
        getattr(conversions, conversion), source / "model.onnx", folder / "model.onnx"
    )
    for file in source.glob("*.npz"):
        shutil.copy(file, folder)


serve(export)
