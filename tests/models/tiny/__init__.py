"""Tiny models with random weights, whose graphs are spelled as the real exports spell them."""

from tests.models.tiny.bert import bert
from tests.models.tiny.llama import llama, llama_feeds
from tests.models.tiny.llama_4bit import llama_4bit, llama_4bit_feeds
from tests.models.tiny.resnet import mobilenet, resnet
from tests.models.tiny.switching import switching_decoder, switching_feeds
from tests.models.tiny.vit import vit

__all__ = [
    "bert",
    "llama",
    "llama_4bit",
    "llama_4bit_feeds",
    "llama_feeds",
    "mobilenet",
    "resnet",
    "switching_decoder",
    "switching_feeds",
    "vit",
]
