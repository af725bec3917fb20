"""Time matching LayerNorm and SiLU as patterns, and with guards written by hand.

    python benchmarks/patterns.py

Each is tried on every Add or Mul of MiniLM, and of a model of 20,000 nodes.
Neither makes its patch.
"""

import gc
import time
import timeit

import onnx.parser

from patchstep import Declined, load, number, op, rule, wires
from patchstep.graph.patterns import Matcher, Pattern
from real_models import path_of

FOUND = Declined("found")
x, scale, bias = wires("x scale bias")
centered = x - op.ReduceMean(x, axes=[-1])
normal = centered / op.Sqrt(op.ReduceMean(centered**2, axes=[-1]) + number("epsilon"))
LAYER_NORM = normal * scale + bias
SILU = x * op.Sigmoid(x)


def made_by(graph, wire, label):
    node = graph.producer(wire)
    return node if node.op.label == label and graph.sole_consumer(wire) else None


def with_other(graph, node, label):
    """The producer of either operand, and the other operand."""
    for one, other in (node.inputs, node.inputs[::-1]):
        if found := made_by(graph, one, label):
            return found, other
    return None, None


def mean_of_last_axis(node):
    given = node.inputs[1].fact.ints() if len(node.inputs) > 1 else node.op.get("axes", ())
    return node.op["keepdims"] and list(given) in ([-1], [node.inputs[0].fact.rank - 1])


def scalar(wire):
    value = wire.fact.value
    return value.item() if value is not None and not value.ndim else None


def silu_guards(graph, node):
    gate, other = with_other(graph, node, "Sigmoid")
    if not gate or gate.inputs[0] is not other:
        return Declined("no factor is the sigmoid of the other")
    return FOUND


def layer_norm_guards(graph, node):
    product, _ = with_other(graph, node, "Mul")
    if not product:
        return Declined("it adds to no product")
    quotient, _ = with_other(graph, product, "Div")
    if not quotient:
        return Declined("no factor is a quotient")
    difference, root = (
        graph.producer(quotient.inputs[0]),
        made_by(graph, quotient.inputs[1], "Sqrt"),
    )
    if difference.op.label != "Sub" or not root:
        return Declined("it is no difference over a root")
    total = made_by(graph, root.inputs[0], "Add")
    variance, epsilon = with_other(graph, total, "ReduceMean") if total else (None, None)
    if not variance or scalar(epsilon) is None or not mean_of_last_axis(variance):
        return Declined("the root is not of a mean and a number")
    square = made_by(graph, variance.inputs[0], "Pow")
    if not square or square.inputs[0] is not difference.output or scalar(square.inputs[1]) != 2:
        return Declined("the mean is not of the squared difference")
    mean = made_by(graph, difference.inputs[1], "ReduceMean")
    if not mean or mean.inputs[0] is not difference.inputs[0] or not mean_of_last_axis(mean):
        return Declined("the difference is not from the mean")
    if len(difference.output.consumers) != 2 or graph.is_output(difference.output):
        return Declined("the difference is used elsewhere")
    return FOUND


def large_model(nodes):
    """Residual blocks of 16 nodes, each with a LayerNorm and three other Adds."""
    block = """
        m@ = ReduceMean <axes = [-1]> (x@)  c@ = Sub (x@, m@)  p@ = Pow (c@, two)
        v@ = ReduceMean <axes = [-1]> (p@)  e@ = Add (v@, eps)  r@ = Sqrt (e@)  n@ = Div (c@, r@)
        s@ = Mul (n@, b)  l@ = Add (s@, b)  h@ = MatMul (l@, w)  i@ = Add (b, h@)  g@ = Sigmoid (i@)
        j@ = Mul (i@, g@)  k@ = Add (j@, b)  t@ = Tanh (k@)  x# = Add (t@, x@)"""
    blocks = nodes // 16
    body = "".join(block.replace("@", str(k)).replace("#", str(k + 1)) for k in range(blocks))
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        large (float[N, 2] x0) => (float[N, 2] x{blocks})
        <float two = {{2}}, float eps = {{1e-5}}, float[2] b = {{1, 2}},
         float[2, 2] w = {{1, 2, 3, 4}}> {{ {body} }}"""
    )


def measure(ways, graph, nodes):
    """For each way, the number of matches and the least milliseconds for a sweep.

    The ways take turns, so that a busy moment of the machine is no one's alone.
    """

    def sweep(match):
        return sum(match(graph, node) is FOUND for node in nodes)

    def seconds(match):
        return timeit.timeit(lambda: sweep(match), timer=time.process_time, number=1)

    rounds = [list(map(seconds, ways)) for _ in range(30)]
    return zip(
        map(sweep, ways), (1000 * min(each) for each in zip(*rounds, strict=True)), strict=True
    )


def ways_to_match(pattern, label, guards):
    search = Matcher(Pattern.of(pattern)).search

    def accept(match):
        return FOUND

    return {
        "guards, as a rule": rule(on=label)(guards),
        "pattern, as a rule": rule(on=pattern)(lambda x: FOUND),
        "guards alone": guards,
        "matcher alone": lambda graph, node: search(graph, node, accept),
    }


def main():
    fusions = {
        "LayerNorm": (LAYER_NORM, "Add", layer_norm_guards),
        "SiLU": (SILU, "Mul", silu_guards),
    }
    for name, model in (("minilm", path_of("minilm")), ("20,000 nodes", large_model(20_000))):
        graph = load(model)
        gc.collect()
        for fusion, (pattern, label, guards) in fusions.items():
            nodes = [node for node in graph.nodes if node.op.label == label]
            ways = ways_to_match(pattern, label, guards)
            for way, (found, took) in zip(ways, measure(ways.values(), graph, nodes), strict=True):
                print(f"{name:13} {fusion:10} {way:19} {found:5} of {len(nodes):5} {took:8.3f} ms")


if __name__ == "__main__":
    main()
