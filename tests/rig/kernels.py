"""Choose the kernels for GPUs or those for software adapters, whatever the adapter is.

This runs where onnxide runs. Without it, a machine with no GPU would never test a GPU's kernels.
"""

import os


def choose(kind, *, small_tiles=False):
    """`kind` is "gpu", "software", or None for the adapter's own.

    With `small_tiles`, products take only the last tile: SwiftShader needs several seconds to
    compile each of the others.
    """
    gpu = "one-tile" if small_tiles else "discrete"
    os.environ["ONNXIDE_TUNING"] = gpu if kind == "gpu" else kind or ""
