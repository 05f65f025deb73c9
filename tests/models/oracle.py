from onnxide_bench.models.oracle import *  # noqa: F403
