# mypy: disable-error-code="import-not-found"
"""Runs a recipe: python -m onnxide_bench.models.recipes RECIPE FOLDER [SOURCE]."""

import sys
from pathlib import Path

import torch

from onnxide_bench.models import broad, export

recipe, folder, *sources = sys.argv[1:]
torch.manual_seed(0)
(vars(export) | vars(broad))[recipe](Path(folder) / "model.onnx", *sources)
