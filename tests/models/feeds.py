from onnxide_bench.models.feeds import *  # noqa: F403
