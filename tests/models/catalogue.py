from onnxide_bench.models.catalogue import *  # noqa: F403
