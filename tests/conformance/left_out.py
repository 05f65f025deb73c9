"""Why each `com.microsoft` operator that onnxide lacks is left out. docs/operators.md shows it."""

REASONS = {
    "It holds a whole generation loop, which runs on the host. Export the decoder alone, and use "
    "`generate`": "BeamSearch GreedySearch Sampling WhisperBeamSearch",
    "A step of onnxruntime's own decoding loops, which is sequential and runs on the host": (
        "BifurcationDetector DynamicTimeWarping"
    ),
    "It wraps a binary that was compiled for another runtime": "EPContext Snpe",
    "It is for training": "BitmaskBiasDropout BitmaskDropout IsAllFinite",
    "It takes a sparse tensor, which cannot be fed": "SparseToDenseMatMul",
    "Its weights are packed for one CPU's kernels. MatMulNBits replaced it": "MatMulFpQ4",
    "Its operands are in cuBLASLt's layouts": (
        "DequantizeWithOrder QuantizeWithOrder QOrderedAttention QOrderedGelu "
        "QOrderedLayerNormalization QOrderedLongformerAttention QOrderedMatMul"
    ),
    "Its layout is left to the hardware": "DequantizeBFP QuantizeBFP",
    "The old TensorFlow attention wrapper, which today's converters spell out": "AttnLSTM",
    "Neither onnxruntime's CPU provider nor its WebGPU provider runs it. Export or optimise the "
    "model for one of those": (
        "ConvStateReplay DecoderAttention DecoderMaskedSelfAttention GatedDeltaNetStateReplay "
        "GatedRelativePositionBias GemmFloat8 GemmaRotaryEmbedding HyperConnectionLowRankMix Irfft "
        "LongformerAttention Mamba2Verify MatMulPacked MoEPacked PackedAttention "
        "PackedMultiHeadAttention RMSNormRotary RelativePositionBias RemovePadding RestorePadding "
        "Rfft RouterGateUpProj SpeculativePrefixCommit"
    ),
}
OTHERWISE = "Not implemented"
