"""Which positions of a wire matter, found by trying each; and random graphs full of masks."""

import random

import numpy as np

from patchstep.graph import Builder, Context, Fact, FactError, Graph
from patchstep.graph.dtypes import same_bits
from patchstep.graph.evaluator import compute, run_node
from patchstep.graph.ops import (
    AddAxes,
    Broadcast,
    Concat,
    Conv,
    ConvTranspose,
    EinSum,
    Gather,
    Iff,
    Pad,
    Pool,
    Range,
    Reduce,
    Reshape,
    Slice,
    Softmax,
    Stride,
    Transpose,
    Window,
)
from patchstep.graph.symbolic import dim_max, dim_min, symbol
from patchstep.passes import optimize

F32 = np.dtype(np.float32)
N, M = symbol("N", low=1), symbol("M", low=1)


def with_regions(graph):
    timeline = optimize(graph, check=False, passes=["expand", "propagate-roi"])
    assert [step.failure for step in timeline.steps if step.failure] == []
    return timeline.graph


def regions_of(graph):
    return {w.name: str(w.region) for node in graph.nodes for w in node.outputs if w.region}


class Trial:
    """One run of a graph, to repeat with other values on a wire."""

    def __init__(self, graph, sizes, seed=0):
        rng = np.random.default_rng(seed)
        self.graph, self.sizes, self.context = graph, sizes, Context(sizes)
        self.inputs = {}
        for wire in graph.inputs:
            draw = rng.uniform(-1, 1, self.context.shape(wire.fact.shape))
            self.inputs[wire] = np.asarray(draw > -0.5 if wire.fact.dtype == bool else draw).astype(
                wire.fact.dtype
            )
        self.values = dict(self.inputs)
        self.outputs = compute(list(graph.outputs.values()), self.values, self.context, keep=True)

    def agrees(self, outputs):
        pairs = zip(outputs, self.outputs, strict=True)
        return all(
            a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-5, equal_nan=True) for a, b in pairs
        )

    def unchanged_by(self, wire, positions, filler):
        values = self.values[wire].copy()
        values[positions] = ~values[positions] if values.dtype == bool else filler
        given = {**self.inputs, wire: values}
        return self.agrees(compute(list(self.graph.outputs.values()), given, self.context))

    def positions_that_matter(self, wire):
        found = np.zeros(self.values[wire].shape, bool)
        for index in np.ndindex(found.shape):
            found[index] = not all(self.unchanged_by(wire, index, each) for each in (50, -50))
        return found

    def demanded(self, wire):
        shape = self.values[wire].shape
        inputs = {each.name: value for each, value in self.inputs.items()}
        inside = wire.region.mask(shape, self.sizes, inputs) if wire.region else True
        return np.broadcast_to(inside, shape)


def assert_axes_hold(node, inputs, context):
    """A change at one position of a linked axis stays there. Returns whether there was a link."""
    if len(node.outputs) > 1 or not all(wire.fact.known for wire in (*node.inputs, node.output)):
        return False
    if (mapping := node.op.axes(node.input_facts, node.output.fact)) is None:
        return False
    with np.errstate(all="ignore"):
        (result,) = run_node(node, inputs, context)
        links = [(axis, *link) for axis in range(result.ndim) for link in mapping.sources(axis)]
        for axis, slot, own in links:
            x = inputs[slot]
            assert x.shape[own] == result.shape[axis], (node, slot, own)
            for position in range(min(x.shape[own], 3)):
                changed, at = x.copy(), (slice(None),) * own + (position,)
                other = np.roll(x, 1, own) if x.dtype.kind in "iuO" else (x <= 0).astype(x.dtype)
                changed[at] = other[at]
                (again,) = run_node(node, [*inputs[:slot], changed, *inputs[slot + 1 :]], context)
                rest = [np.delete(each, position, axis) for each in (result, again)]
                assert same_bits(*rest), (node, slot, own)
    return bool(links)


def random_masked_graph(seed, moves=6):
    """Core ops over the symbols N and M, most of which hide or move positions."""
    rng, b = random.Random(seed), Builder()
    shape = rng.choices([1, 3, 4, 6, 6, N, N, M], k=rng.choice([2, 2, 3]))
    wires = [b.source("x", Fact(F32, shape))]
    for _ in range(moves):
        x = wires[-1] if rng.random() < 0.8 else rng.choice(wires)
        try:
            y = rng.choice(_MOVES)(rng, b, x)
        except FactError:
            continue
        wires += [y] if y and 0 < y.fact.rank < 5 else []
    read = {wire for node in b.nodes for wire in node.inputs}
    ends = [wire for wire in wires[:-1] if wire not in read] + wires[-1:]
    inputs = [node.output for node in b.nodes if node.op.label == "Input"]
    nodes, live = [], {wire.node for wire in ends + inputs}
    for node in reversed(b.nodes):
        if node in live:
            nodes.insert(0, node)
            live.update(wire.node for wire in node.inputs)
    return Graph(nodes, inputs, {f"out{k}": wire for k, wire in enumerate(ends)})


def _axis(rng, x):
    return rng.randrange(x.fact.rank)


def _positions(rng, b, x):
    axis = _axis(rng, x)
    line = b.add(Range(rng.choice([0, 0, 1, -2]), x.fact.shape[axis], rng.choice([1, 1, 1, 2, -1])))
    if rng.random() < 0.4:
        line = b.binary(
            rng.choice(["div", "div", "mod", "fmod", "min", "max"]), line, rng.randint(2, 3)
        )
    elif rng.random() < 0.2:
        line = b.cast(b.unary("floor", b.binary("div", b.cast(line, F32), 3)), line.fact.dtype)
    return b.add(AddAxes(tuple(k for k in range(x.fact.rank) if k != axis)), line)


def _mask(rng, b, x, depth=0):
    draw = rng.random()
    if draw < 0.25 and depth < 2:
        kind = rng.choice(["and", "and", "or", "xor"])
        return b.binary(kind, _mask(rng, b, x, depth + 1), _mask(rng, b, x, depth + 1))
    if draw < 0.32 and depth < 2:
        return b.unary("not", _mask(rng, b, x, depth + 1))
    if draw < 0.4:
        return b.source(f"mask{len(b.nodes)}", Fact(np.dtype(bool), x.fact.shape[-1:]))
    if draw < 0.5:
        shape = [dim if isinstance(dim, int) else 1 for dim in x.fact.shape]
        return b.const(np.random.default_rng(rng.randrange(99)).random(shape) < 0.5)
    left = _positions(rng, b, x)
    right = _positions(rng, b, x) if rng.random() < 0.6 else b.const(0, left.fact.dtype)
    kind = rng.choice(["less", "less_or_equal", "greater", "equal"])
    return b.binary(kind, left, b.binary("add", right, rng.randint(-1, 3)))


def _choose(rng, b, x):
    other = rng.choice([lambda: b.const(0.5, F32), lambda: b.unary("sin", x)])()
    return b.add(Iff(), _mask(rng, b, x), *rng.sample([x, other], 2))


def _multiply(rng, b, x):
    return b.binary("mul", *rng.sample([x, b.cast(_mask(rng, b, x), F32)], 2))


def _drown(rng, b, x):
    fill = b.const(rng.choice([-np.inf, np.finfo(F32).min, -1e4]), F32)
    term = b.add(Iff(), _mask(rng, b, x), b.const(0, F32), fill)
    return b.unary("sigmoid", b.binary("add", x, term))


def _slice(rng, b, x):
    length = x.fact.shape[axis := _axis(rng, x)]
    start = dim_min(rng.randint(0, 2), length - 1)
    end = rng.choice([length, dim_min(start + rng.randint(1, 3), length)])
    start = dim_max(length - 2, 0) if end == length and rng.random() < 0.5 else start
    return b.add(Slice(axis, start, end), x)


def _gather(rng, b, x):
    length = x.fact.shape[axis := _axis(rng, x)]
    rows = range(-length, length) if isinstance(length, int) else (0, -1)
    indices = b.const(rng.choices(rows, k=rng.randint(1, 3)))
    if rng.random() < 0.25:
        indices = b.add(Range(0, (length + 1) // 2, rng.choice([1, 2])))
    return b.add(Gather(axis), x, indices)


def _reshape(rng, b, x):
    shape, axis = list(x.fact.shape), _axis(rng, x)
    if shape[axis] in (4, 6) and rng.random() < 0.7:
        shape[axis : axis + 1] = rng.sample([2, shape[axis] // 2], 2)
    elif axis:
        shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
    return b.add(Reshape(tuple(shape)), x)


def _weights(rng, b, *shape):
    return b.const(np.random.default_rng(rng.randrange(99)).uniform(0.2, 1, shape), F32)


def _product(rng, b, x):
    letters = "abcd"[: x.fact.rank]
    if isinstance(depth := x.fact.shape[-1], int):
        op = EinSum((letters, letters[-1] + "z"), letters[:-1] + "z")
        return b.add(op, x, _weights(rng, b, depth, 6))
    return b.add(EinSum((letters, letters[:-1] + "z"), letters[1:] + "z"), x, x)


def _slide(rng, b, x):
    if x.fact.rank not in (2, 3):
        return None
    x = b.add(AddAxes((0,)), x) if x.fact.rank == 2 else x
    size, dilation = rng.randint(1, 3), rng.choice([1, 1, 2])
    reach = (size - 1) * dilation
    before = rng.randint(0, reach)
    windows = (Window(size, rng.randint(1, 3), dilation, before, reach - before),)
    if not isinstance(channels := x.fact.shape[1], int) or rng.random() < 0.3:
        return b.add(Pool(windows, "mean", count_pads=True), x)
    groups = rng.choice([1, 2]) if channels % 2 == 0 else 1
    if rng.random() < 0.3:
        return b.add(ConvTranspose(windows, groups), x, _weights(rng, b, channels, 2, size))
    return b.add(Conv(windows, groups), x, _weights(rng, b, 4, channels // groups, size))


def _pad(rng, b, x):
    widths = tuple((rng.randint(0, 2), rng.randint(0, 1)) for _ in x.fact.shape)
    return b.add(Pad(widths, rng.choice(["constant", "constant", "edge"])), x, b.const(1, F32))


def _maybe_stretched(rng, b, x):
    """The other operand has a length that is 1 or that of x, as the run decides."""
    if x.fact.shape[-1] is not N:
        return b.add(Broadcast((2, *x.fact.shape)), x)
    return b.binary("add", x, b.source(f"y{len(b.nodes)}", Fact(F32, [symbol("K", low=1)])))


_MOVES = [
    *[_choose, _multiply, _slice, _gather] * 2,
    *[_drown, _reshape, _reshape, _product, _slide, _pad, _maybe_stretched],
    lambda rng, b, x: b.unary(rng.choice(["exp", "tanh", "neg"]), b.unary("sin", x)),
    lambda rng, b, x: b.unary("exp", b.binary("min", x, 200)),
    lambda rng, b, x: b.add(Transpose(tuple(rng.sample(range(x.fact.rank), x.fact.rank))), x),
    lambda rng, b, x: b.add(Stride(_axis(rng, x), rng.choice([2, 3, -1, -2])), x),
    lambda rng, b, x: b.add(Concat(_axis(rng, x)), x, b.unary("cos", x)),
    lambda rng, b, x: b.add(Reduce(rng.choice(["sum", "max"]), (_axis(rng, x),)), x),
    lambda rng, b, x: b.add(Softmax((_axis(rng, x),)), x),
]
