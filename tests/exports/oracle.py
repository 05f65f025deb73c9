"""A model as onnxruntime's CPU provider can run it, with exact activations."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def for_the_oracle(model):
    adjusted = onnx.ModelProto()
    adjusted.CopyFrom(model)
    graph, nodes = adjusted.graph, []
    del graph.value_info[:]  # Tools declare wrong shapes, and the oracle shares buffers by them.
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
        how = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "GroupQueryAttention" and any(node.input[14:16]):
            nodes += _with_head_norms_in_front(graph, node, how)
        elif how.get("activation_type") == b"geglu":
            nodes += _with_every_expert(graph, node, how)
        else:
            nodes.append(node)
    spelled = helper.make_graph(nodes, "", [], [])
    del graph.node[:]
    graph.node.extend(spelled.node)
    return adjusted


def show_routers(model):
    """Makes the scores that choose experts outputs. Gives their names, and how many are chosen."""
    graph, routers = model.graph, {}
    mixtures = [node for node in graph.node if node.op_type in ("MoE", "QMoE")]
    for node in mixtures:
        count = helper.get_node_attr_value(node, "k")
        routers[node.input[1]] = count
        routers |= {each.input[0]: count for each in graph.node if each.op_type == "TopK"}
    graph.output.extend(map(helper.make_empty_tensor_value_info, routers))
    return routers


def is_tied(scores, count):
    """For each token, whether one rounding to float16 could make it choose another expert."""
    last, following = np.sort(scores.astype(np.float32)).T[[-count, -count - 1]]
    return last - following < np.abs(last) * np.finfo(np.float16).eps


def _writer(graph, stem, nodes):
    """Gives a function that appends a node. An input that is no name becomes an initializer."""

    def write(op, *inputs, **attributes):
        output = f"{stem}/{len(nodes)}"
        names = [x if isinstance(x, str) else f"{output}/{i}" for i, x in enumerate(inputs)]
        for name, x in zip(names, inputs):
            if name is not x:
                graph.initializer.append(numpy_helper.from_array(np.asarray(x), name))
        nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    return write


def _with_head_norms_in_front(graph, node, how):
    nodes, epsilon = [], how.get("qk_norm_epsilon", 1e-6)
    write = _writer(graph, node.output[0], nodes)
    for i, heads in enumerate((how["num_heads"], how["kv_num_heads"])):
        x = write("Reshape", node.input[i], [0, 0, heads, -1])
        x = write("SimplifiedLayerNormalization", x, node.input[14 + i], epsilon=epsilon)
        node.input[i], node.input[14 + i] = write("Reshape", x, [0, 0, -1]), ""
    return [*nodes, node]


def _with_every_expert(graph, node, how):
    """Gemma 4's GEGLU experts, each applied to each token, in float32."""
    constants = {each.name: each for each in graph.initializer}
    inputs = [numpy_helper.to_array(constants[x]) if x in constants else x for x in node.input]
    if node.op_type == "MoE":
        first, first_bias, second, second_bias = inputs[2:6]
    else:
        first, first_bias = _dequantised(*inputs[2:4]), inputs[4]
        second, second_bias = _dequantised(*inputs[5:7]), inputs[7]
    nodes = []
    write = _writer(graph, node.output[0], nodes)

    def linear(equation, x, weights, bias):
        y = write("Einsum", x, weights.astype(np.float32), equation=equation)
        return y if isinstance(bias, str) else write("Add", y, bias.astype(np.float32))

    x, scores = (write("Cast", name, to=onnx.TensorProto.FLOAT) for name in node.input[:2])
    both = linear("tk,enk->ten", write("Flatten", x, axis=-1), first, first_bias)
    gate, up = (write("Slice", both, [i], [1 << 30], [2], [2]) for i in (0, 1))
    inner = write("Mul", write("Gelu", gate, approximate="tanh"), up)
    results = linear("tek,enk->ten", inner, second, second_bias)
    best = write("TopK", scores, [how["k"]])
    nodes[-1].output.append(f"{best}/indices")
    chosen = write("GreaterOrEqual", scores, write("ReduceMin", best, [1]))
    shares = write("Softmax", write("Where", chosen, scores, np.float32(-np.inf)))
    y = write("Einsum", shares, results, equation="te,ten->tn")
    write("CastLike", write("Reshape", y, write("Shape", x)), node.input[0])
    nodes[-1].output[0] = node.output[0]
    return nodes


def _dequantised(packed, scales):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape[:2], -1) - 8.0
    scales = scales.reshape(*scales.shape[:2], -1)
    return codes * scales.repeat(codes.shape[2] // scales.shape[2], 2)
