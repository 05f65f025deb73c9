"""The two programs that `generate` runs: the model up to its last position's logits, and a sampler.

They are apart so that no way of sampling traces the model again. The executor asks for them as for
any other, by the names of their outputs, which web/generate/names.js repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxide import dtypes
from onnxide.compiler.generation.decoder import Decoder
from onnxide.compiler.tracer import Resume
from onnxide.ir.elementwise import cast
from onnxide.ir.guards import require
from onnxide.ir.nodes import Tensor
from onnxide.ir.symbolic import equal, less, product
from onnxide.ir.views import narrow, reshape
from onnxide.kernels.reduce.sample import SETTINGS_WORDS, sample
from onnxide.onnx_io.ir import Graph, ValueInfo

LOGITS = "generate:logits"
SAMPLER_INPUTS = (
    ValueInfo(LOGITS, dtypes.FLOAT32, ("vocabulary",)),
    ValueInfo("generate:settings", dtypes.UINT32, (SETTINGS_WORDS,)),
    ValueInfo("generate:seen", dtypes.UINT32, ("words",)),
)
SAMPLER_OUTPUTS = ("generate:token", "generate:ids", "generate:now seen")


def is_generating(outputs: Sequence[str]) -> bool:
    return LOGITS in outputs or SAMPLER_OUTPUTS[0] in outputs


def graph_for(graph: Graph, decoder: Decoder | None, outputs: Sequence[str]) -> Graph:
    """The graph that has these outputs: `graph` itself, unless `generate` asks."""
    if decoder is None or not is_generating(outputs):
        return graph
    if LOGITS not in outputs:
        return _sampler(next((x for x in graph.inputs if decoder.roles.get(x.name) == "ids"), None))
    last = Resume("Slice", (decoder.logits,), (LOGITS,), name="generate/last", then=_last_position)
    known = {state.input: state.dims for state in decoder.states}

    def settled(info: ValueInfo) -> ValueInfo:
        """With its batch and its heads fixed, kernels and sizes are simpler."""
        dims = known.get(info.name)
        if decoder.roles.get(info.name) in ("ids", "mask", "embeddings", "positions"):
            dims = (1, None) if len(info.shape or ()) == 2 else None
        if info.shape is None or dims is None:
            return info
        return replace(info, shape=tuple(a or b for a, b in zip(dims, info.shape, strict=True)))

    return replace(graph, nodes=[*graph.nodes, last], inputs=[*map(settled, graph.inputs)])


def _last_position(logits: Tensor) -> Tensor:
    require(logits.rank > 0 and less(0, logits.size), f"the model's logits are {logits}")
    require(equal(product(logits.shape[:-2]), 1), f"the model's logits, {logits}, are a batch")
    if logits.rank > 1:
        logits = narrow(logits, -2, logits.shape[-2] - 1, 1)
    return cast(reshape(logits, logits.shape[-1:]), dtypes.FLOAT32)


def _sampler(ids: ValueInfo | None) -> Graph:
    dtype = (ids and ids.dtype) or dtypes.INT64
    shape = (1,) * len((ids and ids.shape) or (1, 1))

    def choose(logits: Tensor, settings: Tensor, seen: Tensor) -> tuple[Tensor, ...]:
        token, seen = sample(logits, settings, seen, dtype)
        return token, reshape(token, shape), seen

    names = tuple(info.name for info in SAMPLER_INPUTS)
    node = Resume("Sample", names, SAMPLER_OUTPUTS, name="generate/sample", then=choose)
    return Graph([node], [*SAMPLER_INPUTS], [ValueInfo(x, None, None) for x in SAMPLER_OUTPUTS])
