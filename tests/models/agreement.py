from onnxide_bench.models.agreement import *  # noqa: F403
