"""The table of rewrite rules. docs/extending.md says how to add one."""

from onnxide.passes.rewrite import table
from onnxide.passes.rules.attention import fuse_attention
from onnxide.passes.rules.bytes import convolve_bytes
from onnxide.passes.rules.cancellation import keep_cancelling_terms
from onnxide.passes.rules.experts import product_of_picked_matrices
from onnxide.passes.rules.few_maps import multiply_then_shift
from onnxide.passes.rules.gelu import multiply_before_erf
from onnxide.passes.rules.norms import recognise_norm
from onnxide.passes.rules.padding import pad_into_window
from onnxide.passes.rules.prenorm import norm_into_product
from onnxide.passes.rules.projections import merge_block_projections, merge_projections
from onnxide.passes.rules.rows import slice_into_product
from onnxide.passes.rules.steps import round_each_term
from onnxide.passes.rules.winograd import convolve_by_tiles

RULES = table(
    recognise_norm,
    multiply_before_erf,
    round_each_term,
    keep_cancelling_terms,
    fuse_attention,
    product_of_picked_matrices,
    merge_projections,
    merge_block_projections,
    norm_into_product,
    pad_into_window,
    convolve_bytes,
    convolve_by_tiles,
    multiply_then_shift,
    slice_into_product,
)
