"""Reads from a graph what each of a decoder's inputs is for. web/generate/decoder.js feeds them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnxide.compiler.generation.masks import has_square_mask, masked_attentions
from onnxide.compiler.generation.wiring import Wiring, number
from onnxide.onnx_io.ir import Graph, Node, ValueInfo

_TENSES = re.compile(
    r"past_key_values?|present_key_values?|(?<![a-z])"
    r"(past|present|prev|new|next|updated|in|input|out|output)(?![a-z])|[\W_]"
)
_ROLES = {
    "embeddings": r"(decoder_)?inputs?_embed\w*",
    "other mask": r".*(encoder|cross).*mask",
    "mask": r"(decoder_)?((attention|attn)_)?mask",
    "positions": r"(decoder_)?(position_ids|cache_position|positions?|input_pos)",
    "one": r"(num_)?logits_to_keep",
    "past length": r"past_(seq_len|sequence_length)",
    "total length": r"total_(seq_len|sequence_length)",
    "last position": r"seqlens_k",
}


@dataclass(frozen=True)
class State:
    """An input that takes what an output gave in the step before."""

    input: str
    output: str
    dims: tuple[int | None, ...] | None
    """Before the first token. `None` for what the graph does not tell."""
    order: tuple[int, ...] | None
    """The layout that the output should have. Fed in it, the prompt's plan serves the steps too."""


@dataclass(frozen=True)
class Decoder:
    logits: str
    roles: dict[str, str]
    """By input: "ids", "cached" (whether there is a past), or a key of `_ROLES`."""
    states: tuple[State, ...]
    vocabulary: int | None
    context: int | None
    single: int | None
    """With a past of this length or more, a run takes one token. `None` if it never has to."""
    short: int | None
    """A longer text has all its positions rotated in another way, so its cache is made anew."""


def read_decoder(graph: Graph) -> Decoder | None:
    """`None` for a model that does not take tokens and give a score for each of many."""
    inputs = [x for x in graph.inputs if x.name not in graph.constants and x.dtype]
    inputs = [x for x in inputs if not x.sequence]
    outputs = [x for x in graph.outputs if not x.sequence]
    roles = {x.name: role for x in inputs if (role := _role(x))}
    integers = [x.name for x in inputs if x.dtype and x.dtype.is_integer and x.name not in roles]
    if not integers and "embeddings" not in roles.values():
        return None
    wiring = Wiring(graph)
    tables = wiring.looked_up(integers)
    named = [name for name in ("decoder_input_ids", "input_ids") if name in integers]
    ids = named[0] if named else max(tables, key=tables.__getitem__, default="")
    if not ids and "embeddings" not in roles.values():
        return None
    if ids == "decoder_input_ids" and "attention_mask" in roles:
        roles["attention_mask"] = "other mask"
    roles |= {ids: "ids"} if ids else {}
    switches = wiring.conditions()
    roles |= {x.name: "cached" for x in inputs if x.name in switches and "cache" in x.name}

    pairs = _pairs([x for x in inputs if x.name not in roles], outputs, wiring)
    presents = set(pairs.values())
    scores = [x for x in outputs if x not in presents and (not x.dtype or x.dtype.is_float)]
    if not pairs:
        scores = [x for x in scores if _scores_tokens(x, tables.get(ids))]
    logits = [x for x in scores if "logits" in x.name] or scores
    if not logits:
        return None
    leading = [x.shape for x in inputs if roles.get(x.name) in ("ids", "embeddings")]
    batch = {shape[0] for shape in leading if shape and len(shape) > 1} - {"?"}
    grows = "cached" not in roles.values()
    states = tuple(_state(*pair, batch, wiring, in_place=grows) for pair in pairs.items())
    positions = [name for name, role in roles.items() if role == "positions"]
    single = _single(inputs, roles, pairs, wiring)
    context, short = wiring.context(positions), wiring.short_context()
    return Decoder(logits[0].name, roles, states, tables.get(ids), context, single, short)


def _single(
    inputs: Sequence[ValueInfo],
    roles: dict[str, str],
    pairs: dict[ValueInfo, ValueInfo],
    wiring: Wiring,
) -> int | None:
    axes = {"ids": -1, "positions": -1, "embeddings": -2}
    fixed = {
        role
        for x in inputs
        if (role := roles.get(x.name)) in axes and (x.shape or ())[axes[role] :][:1] == (1,)
    }
    is_merged = "cached" in roles.values()
    if fixed:  # A merged decoder's positions may belong to its second branch alone.
        return int(is_merged and fixed == {"positions"})
    if not is_merged and has_square_mask(wiring):
        return 1
    lengths = (str(size) for present in pairs.values() for size in present.shape or ())
    if not is_merged and not any(re.search(r"\+ ?1$", size) for size in lengths):
        return None
    positions = [name for name, role in roles.items() if role == "positions"]
    masked = masked_attentions(wiring, [past.name for past in pairs], positions)
    return None if all(masked) and (masked or not is_merged) else int(is_merged)


def _scores_tokens(output: ValueInfo, vocabulary: int | None) -> bool:
    """Whether it has a score for each token, as against for each class or feature."""
    width = output.shape[-1] if output.shape else None
    if isinstance(width, int) and vocabulary:
        return abs(width - vocabulary) <= vocabulary // 100  # Either may be padded.
    return "logits" in output.name and len(output.shape or "...") == 3


def _role(info: ValueInfo) -> str | None:
    role = next((role for role, names in _ROLES.items() if re.fullmatch(names, info.name)), None)
    # A mask for each pair of positions can mean many things.
    return None if role in ("mask", "other mask") and len(info.shape or "..") != 2 else role


def _pairs(
    inputs: Sequence[ValueInfo], outputs: Sequence[ValueInfo], wiring: Wiring
) -> dict[ValueInfo, ValueInfo]:
    """The output that each state comes back as: by name, by the node between, or by shape."""
    by_name = {x.name: x for x in inputs}

    def stem(info: ValueInfo) -> str:
        return _TENSES.sub(" ", info.name.lower()).strip().replace("  ", " ")

    stems = {stem(x): x for x in inputs}

    def named_alike() -> Iterator[tuple[ValueInfo, ValueInfo]]:
        return ((stems[stem(y)], y) for y in outputs if stem(y) in stems)

    def joined() -> Iterator[tuple[ValueInfo, ValueInfo]]:
        made = [(*maker, y) for y in outputs for maker in wiring.makers(y.name, _WINDOWING)]
        for node, _, y in sorted(made, key=lambda each: each[1]):
            for name in _state_inputs(node):
                yield from ((by_name[x], y) for x in wiring.origins(name) if x in by_name)

    def shaped_alike() -> Iterator[tuple[ValueInfo, ValueInfo]]:
        rest = [y for y in outputs if y.shape and "logits" not in y.name]
        mine = [x for x in inputs if x not in pairs and not re.search("encoder|embed", x.name)]
        return ((x, y) for x in mine for y in rest if x.shape == y.shape)

    pairs: dict[ValueInfo, ValueInfo] = {}
    taken: set[ValueInfo] = set()
    for candidates in (named_alike, joined, shaped_alike):
        for x, y in candidates():
            ranks_agree = None in (x.shape, y.shape) or len(x.shape or ()) == len(y.shape or ())
            if x not in pairs and y not in taken and y.dtype in (x.dtype, None) and ranks_agree:
                pairs[x] = y
                taken.add(y)
    return {x: pairs[x] for x in inputs if x in pairs}


_WINDOWING = ("Identity", "Cast", "Slice")


def _state_inputs(node: Node) -> Sequence[str]:
    """Those that may hold a past: the start of a Concat, or any but the first of a fused layer."""
    if node.op == "Concat":
        return node.inputs[:1]
    return node.inputs[1:] if len(node.outputs) > 1 else ()


def _state(
    past: ValueInfo, present: ValueInfo, batch: set[int | str], wiring: Wiring, *, in_place: bool
) -> State:
    if past.shape is None or past.dtype is None:
        return State(past.name, present.name, None, None)
    later = present.shape or past.shape
    dims: list[int | None] = [size if isinstance(size, int) else None for size in past.shape]
    for axis, size in enumerate(past.shape):
        if isinstance(size, str) and (size in batch or re.fullmatch(r"batch(_size)?", size)):
            dims[axis] = 1
    if dims and dims[0] is None and 1 not in dims and not re.search("seq|len|head", str(later[0])):
        dims[0] = 1 if dims.count(None) > 1 else None

    time = None
    for node, _ in wiring.makers(present.name):
        joins = number(node, "axis") if node.op == "Concat" else None
        if joins is not None and -len(dims) <= joins < len(dims):
            time = joins % len(dims)
            if (time, len(dims)) == (2, 4) and dims[3] is None:
                attention = wiring.attention_over(node)
                dims[3] = wiring.head_size(attention) if attention else None
        elif node.op.endswith("Attention") and len(dims) == 4 and dims[2] is None:
            time = 2
            dims[1] = dims[1] or number(node, "kv_num_heads") or number(node, "num_heads")
            dims[3] = dims[3] or _stored_head_size(node, past, wiring)
            if number(node, "sliding_window_cache"):
                time, dims[2] = None, number(node, "local_window_size")
            elif dims[3] is None and node.op == "GroupQueryAttention":
                dims[3] = 0  # It takes an empty cache of any head size.
    for axis, size in enumerate(later):
        if dims[axis] is None and axis != time and isinstance(size, int) and size > 1:
            dims[axis] = size
    if time is not None and dims[time] is None:
        dims[time] = 0
        order = _growing_order(dims, time, past.dtype.bits) if in_place else None
        return State(past.name, present.name, tuple(dims), order)
    free = [axis for axis, size in enumerate(dims) if size is None]
    lengths = [axis for axis in free if re.search("seq|len|past", str(past.shape[axis]))]
    for axis in free if len(free) == 1 else lengths:
        dims[axis] = 0
    return State(past.name, present.name, tuple(dims), None)


def _stored_head_size(attention: Node, past: ValueInfo, wiring: Wiring) -> int | None:
    size = wiring.head_size(attention)
    is_quantised = past.dtype is not None and past.dtype.is_integer
    two_a_byte = is_quantised and number(attention, "kv_cache_bit_width") == 4
    return size and size // (1 + two_a_byte)


def _growing_order(dims: Sequence[int | None], time: int, bits: int) -> tuple[int, ...] | None:
    """The order in which `concat(..., growing=True)` leaves a cache."""
    row = math.prod(size or 0 for axis, size in enumerate(dims) if axis != time)
    if not row or row * bits % 128 or all(size == 1 for size in dims[:time]):
        return None
    return tuple(sorted(range(len(dims)), key=lambda axis: (dims[axis] != 1, axis != time)))
