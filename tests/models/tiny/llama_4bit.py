"""SmolLM2's graph from onnxruntime-genai's builder: float16, 4-bit weights, fused operators."""

from onnxide_bench.models.built import Decoder, decoder_4bit
from tests.models.tiny.llama import HEAD_SIZE, HEADS, INNER, KEY_HEADS

_SIZES = Decoder(2, HEADS, KEY_HEADS, HEAD_SIZE, INNER, vocabulary=300)


def llama_4bit_feeds(tokens=(1, 7, 42, 19, 3), layers=2):
    return _SIZES._replace(layers=layers).feeds(tokens)


def llama_4bit(vocabulary=300, layers=2, positions=2048):
    return decoder_4bit(_SIZES._replace(layers=layers, vocabulary=vocabulary, positions=positions))
