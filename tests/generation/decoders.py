"""Tiny decoders of many spellings, and what onnxruntime writes with them."""

import numpy as np
from onnx import TensorProto, numpy_helper, utils

from onnxide_bench.models.builder import Builder
from onnxide_bench.models.oracle import Oracle
from tests.models import tiny

PROMPT = [5, 17, 250, 3, 99, 42, 7]
WIDTH = 16


def greedy(model, feeds, count):
    return [int(logits.argmax()) for logits in Oracle(model).decode(feeds, count)]


def recomputed(whole, prompt, count):
    """Greedy tokens from a model that is given all the text at each step."""
    oracle, tokens = Oracle(whole), list(prompt)
    for _ in range(count):
        ids = np.array([tokens], np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feeds |= {"position_ids": np.arange(ids.size)[None], "past": np.zeros((1, 0, WIDTH), "f4")}
        logits = oracle.run({x.name: feeds[x.name] for x in whole.graph.input})["logits"]
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def renamed(model, names):
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        for edges in (node.input, node.output):
            edges[:] = [names.get(name, name) for name in edges]
    return model


def llama():
    """With a head of its own. Tied to a random embedding, it would only repeat its last token."""
    model = tiny.llama(layers=1)
    head = np.random.default_rng(1).normal(size=(64, 300))
    model.graph.initializer.append(numpy_helper.from_array(np.float32(head), "head"))
    model.graph.node[-1].input[1] = "head"
    del model.graph.node[-2]
    return model


def anonymous_llama():
    """As torch names things when it is told nothing."""
    names = {"input_ids": "arg0", "logits": "linear_14"}
    names |= {"past_key_values.0.key": "arg3_0", "past_key_values.0.value": "arg3_1"}
    names |= {"present.0.key": "cat_7", "present.0.value": "cat_5"}
    model = renamed(llama(), names)
    model.graph.output.reverse()
    return model


def long_rope(short):
    """As onnxruntime-genai writes Phi: a text of over `short` tokens takes other rotary tables."""
    g = Builder(opset=23)
    x = g.Gather(g.weight(300, WIDTH, scale=1), g.input("input_ids", np.int64, "batch", "seq"))
    length = g.Gather(g.Shape(g.input("attention_mask", np.int64, "batch", "total")), 1)
    branches = {}
    for name in ("then_branch", "else_branch"):
        branch = Builder(opset=23, parent=g)
        for wave in ("cos", "sin"):
            table = branch.Identity(g.weight(32, WIDTH // 2, scale=1))
            branch.output(table, f"{name}/{wave}", np.float32, 32, WIDTH // 2)
        branches[name] = branch.branch(name)
    tables = g.If(g.Greater(length, short), outputs=[True, True], **branches)
    places = g.input("position_ids", np.int64, "batch", "seq")
    past = g.input("past", np.float32, "batch", "past_len", WIDTH)
    keys = g.Concat(past, g.RotaryEmbedding(x, *tables, places, num_heads=1), axis=1)
    logits = g.MatMul(g.Sin(g.ReduceSum(keys, [1])), g.matrix(WIDTH, 300))
    g.output(logits, "logits", np.float32, "batch", 1, 300)
    g.output(keys, "present", np.float32, "batch", "total", WIDTH)
    return g.model("long_rope")


def split_at_embedding(model):
    """The embedding, and the decoder that is fed with it."""
    lookup = next(node for node in model.graph.node if "input_ids" in node.input)
    renamed(model, {lookup.output[0]: "inputs_embeds"})
    g = Builder(opset=20)
    g.input("inputs_embeds", np.float32, "batch", "seq", 64)
    model.graph.value_info.extend(g.inputs)
    inputs = ["inputs_embeds", *(x.name for x in model.graph.input if x.name != "input_ids")]
    parts = utils.Extractor(model)
    outputs = [output.name for output in model.graph.output]
    return parts.extract_model(["input_ids"], inputs[:1]), parts.extract_model(inputs, outputs)


def recurrent(*, stateful=True, vocabulary=300, positions=None):
    """A running sum and a window of three: states of fixed size. It may have learnt positions."""
    g = Builder(opset=20)
    ids = g.input("input_ids", np.int64 if not stateful else np.int32, "batch", "seq")
    x = g.Gather(g.weight(vocabulary, WIDTH, scale=1), ids)
    if positions:
        places = g.input("position_ids", np.int64, "batch", "seq")
        x = g.Add(x, g.Gather(g.weight(positions[0], WIDTH), positions[1](g, places)))
    window, total = (np.zeros((1, length, WIDTH), np.float32) for length in (2, 1))
    if stateful:
        window = g.input("past_conv.0", np.float32, "batch", 2, WIDTH)
        total = g.input("memory", np.float32, "batch", 1, WIDTH)
    padded = g.Concat(window, x, axis=1)
    sums = g.Add(g.CumSum(x, 1), total)
    mixed = g.Add(g.Sin(sums), g.Slice(padded, [0], [-2], [1]))
    weights = g.initializer(np.float32(np.random.default_rng(1).normal(size=(WIDTH, vocabulary))))
    capped = g.Mul(g.Tanh(g.Div(g.Add(g.MatMul(mixed, weights), 0.5), 30.0)), 30.0)
    g.output(capped, "logits", np.float32, "batch", "seq", vocabulary)
    if stateful:
        g.output(g.Slice(sums, [-1], [2**31], [1]), "after", np.float32, "batch", 1, WIDTH)
        last = g.Slice(padded, [-2], [2**31], [1])
        g.output(last, "present_conv.0", np.float32, "batch", 2, WIDTH)
    return g.model("recurrent")


def constant(logits):
    """A decoder that gives these logits whatever it reads."""
    g = Builder(opset=20)
    ids = g.Cast(g.input("input_ids", np.int64, "batch", "seq"), to=TensorProto.FLOAT)
    past = g.input("past", np.float32, "batch", 4)
    scores = g.Add(g.Mul(g.Unsqueeze(ids, [2]), 0.0), np.float32(logits))
    g.output(scores, "logits", np.float32, "batch", "seq", len(logits))
    g.output(g.Neg(past), "present", np.float32, "batch", 4)
    return g.model("constant")
