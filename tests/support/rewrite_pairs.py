"""Pairs of models, made of blocks that an optimizer left alone, rewrote rightly or got wrong."""

import re
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from .text import proto

# Each block maps x to y, both float[N, 4, 4]. Capitals are constants, from `_constants`.
KEPT = {
    "tanh": "y = Tanh(x)",
    "matmul": "y = MatMul(x, W)",
    "residual": "a = Tanh(x); y = Add(a, x)",
    "sine": "y = Sin(x)",
    "twins": "a = Sin(x); b = Sin(x); c = Cos(a); y = Sub(c, b)",
    "split": "a, b = Split<axis=1, num_outputs=2>(x); y = Concat<axis=1>(b, a)",
}
RIGHT = {
    "scales": ("a = Mul(x, K); y = Mul(a, L)", "y = Mul(x, KL)"),
    "biases": ("a = Add(x, B); y = Add(a, K)", "y = Add(x, BK)"),
    "identity": ("a = Identity(x); y = Sin(a)", "y = Sin(x)"),
    "negations": ("a = Neg(x); y = Neg(a)", ""),
    "commuted": ("a = Cos(x); y = Add(a, x)", "a = Cos(x); y = Add(x, a)"),
    "merged": ("a = Cos(x); b = Cos(x); y = Add(a, b)", "a = Cos(x); y = Add(a, a)"),
    "folded": ("a = Transpose(W); y = MatMul(x, a)", "y = MatMul(x, WT)"),
    "gemm": (
        "a = MatMul(x, W); y = Add(a, B)",
        "a = Reshape(x, ROWS); b = Gemm(a, W, B); y = Reshape(b, CUBE)",
    ),
    "transposed": (
        "a = Transpose<perm=[0,2,1]>(x); b = Sin(a); c = Tanh(b); y = Transpose<perm=[0,2,1]>(c)",
        "b = Sin(x); y = Tanh(b)",
    ),
    "rescaled": (
        "a = MatMul(x, W); b = LeakyRelu<alpha=0.5>(a); y = Mul(b, K)",
        "a = MatMul(x, WK); y = LeakyRelu<alpha=0.5>(a)",
    ),
    "two-sided": (
        "a = Mul(x, TWO); b = Sin(x); c = Mul(b, HALF); y = Mul(a, c)",
        "b = Sin(x); y = Mul(x, b)",
    ),
    "decomposed": ("y = Softsign(x)", "a = Abs(x); b = Add(a, ONE); y = Div(x, b)"),
}
WRONG = {
    "weight": ("y = MatMul(x, W)", "y = MatMul(x, WT)"),
    "scale": ("y = Mul(x, K)", "y = Mul(x, K2)"),
    "axis": ("a = Softmax<axis=1>(x); y = Add(a, x)", "a = Softmax<axis=2>(x); y = Add(a, x)"),
    "dropped": ("y = Add(x, B)", ""),
    "other-op": ("y = Atan(x)", "y = Asinh(x)"),
    "operands": ("y = MatMul(x, W)", "y = MatMul(W, x)"),
    "scales": ("a = Mul(x, K); y = Mul(a, L)", "y = Mul(x, BK)"),
    "gemm": (
        "a = MatMul(x, W); y = Add(a, B)",
        "a = Reshape(x, ROWS); b = Gemm<beta=0.5>(a, W, B); y = Reshape(b, CUBE)",
    ),
    "merged": (
        "a = Softmax<axis=1>(x); b = Softmax<axis=2>(x); y = Add(a, b)",
        "a = Softmax<axis=1>(x); y = Add(a, a)",
    ),
}


class Pair(NamedTuple):
    before: onnx.ModelProto
    after: onnx.ModelProto
    faults: list[set[str]]  # for each wrong block, its nodes in `before`
    innocent: set[str]


def _constants(rng):
    w = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    k, ell = rng.uniform(0.7, 1.3, (2, 4))
    b = rng.uniform(0.2, 0.6, 4) * rng.choice([-1, 1], 4)
    floats = {"W": w, "WT": w.T, "WK": w * k, "K": k, "K2": 1.015 * k, "L": ell, "KL": k * ell}
    floats |= {"B": b, "BK": b + k, "ONE": 1, "TWO": 2, "HALF": 0.5}
    shapes = {"ROWS": np.array([-1, 4]), "CUBE": np.array([-1, 4, 4])}
    return {name: np.asarray(value, np.float32) for name, value in floats.items()} | shapes


def _model(texts, constants):
    lines, current = [], "x"
    for place, text in enumerate(texts):
        own = re.sub(r"\b([abcy]|[A-Z][A-Z0-9]*)\b", rf"\1_{place}", text)
        lines += re.sub(r"\bx\b", current, own).split(";")
        current = f"y_{place}" if text else current
    body = "\n".join([*lines, f"out = Sinh({current})"])
    model = proto(f"g (float[N, 4, 4] x) => (float[N, 4, 4] out) {{ {body} }}")
    read = {name for node in model.graph.node for name in node.input}
    for node in model.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    model.graph.initializer.extend(
        numpy_helper.from_array(value, f"{name}_{place}")
        for place, values in enumerate(constants)
        for name, value in values.items()
        if f"{name}_{place}" in read
    )
    return model


def pair_of(blocks, seed=0):
    """`blocks` lists (table, name), such as (WRONG, "axis")."""
    rng = np.random.default_rng(seed)
    constants = [_constants(rng) for _ in blocks]
    texts = [(table[name],) * 2 if table is KEPT else table[name] for table, name in blocks]
    before, after = (_model(side, constants) for side in zip(*texts, strict=True))

    def nodes_of(wanted):
        places = [place for place, (table, _) in enumerate(blocks) if table is wanted]
        return [{n.name for n in before.graph.node if n.name.endswith(f"_{k}")} for k in places]

    return Pair(before, after, nodes_of(WRONG), set().union(*nodes_of(RIGHT)))


def random_blocks(seed, faults, length=7):
    """Faults are never neighbours, since nothing could tell two such from one."""
    rng = np.random.default_rng(seed)
    tables = [KEPT if rng.random() < 0.35 else RIGHT for _ in range(length)]
    for place in rng.choice(range(seed % 2, length, 2), faults, replace=False):
        tables[place] = WRONG
    return [(table, str(rng.choice(list(table)))) for table in tables]


def disguised(model, seed=0):
    """A copy with every node and inner wire renamed, and the nodes in another order."""
    rng = np.random.default_rng(seed)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    names = {value.name: value.name for value in (*copy.graph.input, *copy.graph.output)} | {"": ""}

    def rename(name):
        return names.setdefault(name, f"w{rng.integers(1 << 40)}")

    def disguise(graph):
        del graph.value_info[:]
        for value in (*graph.initializer, *graph.input, *graph.output):
            value.name = rename(value.name)
        for node in graph.node:
            node.name = f"n{rng.integers(1 << 40)}"
            node.input[:], node.output[:] = map(rename, node.input[:]), map(rename, node.output[:])
            for attribute in node.attribute:
                if attribute.type == attribute.GRAPH:
                    disguise(attribute.g)

    disguise(copy.graph)
    copy.graph.node.sort(key=lambda node: node.name)  # onnxruntime sorts no body
    return copy
