"""Print the path of each named model, fetching it first if need be."""

import argparse

from onnxide_bench.models.catalogue import MODELS

parser = argparse.ArgumentParser(prog="python -m onnxide_bench.models", description=__doc__)
parser.add_argument("names", nargs="+", choices=[*MODELS, "all"])
names = parser.parse_args().names
for name in MODELS if "all" in names else names:
    print(MODELS[name].path(), flush=True)
