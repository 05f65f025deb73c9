"""Operators on text give onnxruntime's results on the fallback."""

import numpy as np
import pytest

import onnxide
from tests.rig.models import check, make_model, node

TEXTS = np.array(
    ["Été in Straße", "", "a, bb;;ccc  dd", "The", "x²٣", " a\tb c  d ", "a\0"], object
)


def tokenizer(**attributes):
    usual = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    return node("Tokenizer", "x", domain="com.microsoft", **usual | attributes)


@pytest.mark.parametrize(
    "operator",
    [
        node("StringNormalizer", "x", is_case_sensitive=1, stopwords=["the", "in"]),
        node(
            "StringNormalizer", "x", case_change_action="UPPER", stopwords=["THE"], locale="C.UTF-8"
        ),
        node("RegexFullMatch", "x", pattern=r"\w+"),
        tokenizer(tokenexp=r"\b\w\w+\b"),
        tokenizer(tokenexp=".", mark=1),
        tokenizer(tokenexp="[0-9|]+", mark=1),
        tokenizer(separators=[" ", "[,;]"], mincharnum=2, mark=1),
        tokenizer(tokenexp=r"c|cc|[^\w\s]|b+?|\|"),
        tokenizer(tokenexp="[[:upper:][:punct:]][[:alpha:]]*"),
        tokenizer(separators=[";|;;| "]),
        node("StringSplit", "x", "y count", delimiter=";"),
        node("StringSplit", "x", "y count", maxsplit=1),
        node("StringSplit", "x", "y count", maxsplit=0),
        node("StringConcat", "x x"),
        node("MurmurHash3", "x", positive=0, seed=7, domain="com.microsoft"),
        node("RegexFullMatch", "x", pattern="[^[:digit:]][[:lower:]]+"),
    ],
)
def test_text_keeps_its_accents_and_empty_items(gpu, operator):
    check(gpu, operator, {"x": TEXTS}, cpu_fallback=True)


@pytest.mark.parametrize("pattern", ["(a|ab)c?", "[[:^alpha:]]+"])
def test_a_pattern_that_python_reads_otherwise_is_refused(gpu, pattern):
    model = make_model(tokenizer(tokenexp=pattern), {"x": TEXTS})
    with pytest.raises(onnxide.UnsupportedError, match="CPU|POSIX"):
        gpu.run(model, {"x": TEXTS}, cpu_fallback=True)
