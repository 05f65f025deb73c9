"""Choose the kernels for GPUs or those for software adapters, whatever the adapter is.

This runs where onnxide runs. Without it, a machine with no GPU would never test a GPU's kernels.
"""


def choose(kind, *, small_tiles=False):
    """`kind` is "gpu", "software", or None for the adapter's own.

    With `small_tiles`, products take only the last tile: SwiftShader needs several seconds to
    compile each of the others.
    """
    from onnxide.compiler.context import Options
    from onnxide.kernels import tiles

    if not hasattr(Options, "usual"):
        Options.usual = (vars(Options)["software"], tiles.TILES)
    by_adapter, all_tiles = Options.usual
    Options.software = by_adapter if kind is None else kind == "software"
    tiles.TILES = all_tiles[-1:] if small_tiles else all_tiles
