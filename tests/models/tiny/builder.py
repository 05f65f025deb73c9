from onnxide_bench.models.builder import *  # noqa: F403
