"""What the checker needs to know about an op. Going by label covers core and file ops alike."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from ...graph import Graph, Node, Op
from ...graph.bodies import BodyOp
from ...graph.dtypes import is_float


def _labels(text: str) -> frozenset[str]:
    return frozenset(text.split())


MEASURING = _labels("shape size")
MOVING = _labels(
    "addaxes broadcast concat const constant expand flatten gather gatherelements gathernd "
    "identity item pack removeaxes reshape sequenceat slice split splittosequence squeeze stride "
    "tile transpose unsqueeze"
)
CONTRACTING = _labels("conv convtranspose deconv einsum fusedmatmul gemm linear matmul")
_POLYNOMIAL = (
    MEASURING | MOVING | CONTRACTING | _labels("add batchnormalization mul neg range sizes sub")
)
_POINTWISE = _labels(
    "abs add cast castlike clip div exp iff log max min mul neg pow reciprocal relu sqrt sub where"
)
_JUMPING = _labels(
    "ceil dynamicquantizelinear floor fmod hardmax mod round shrink sign thresholdedrelu topk"
)
ACTIVATIONS = _labels(
    "asinh atanh celu cos elu erf gelu gru hardsigmoid hardswish logsoftmax lstm mish "
    "reducelogsum reducelogsumexp rnn selu sigmoid silu sinh softplus softmaxcrossentropyloss "
    "swish tanh"
)
"""Their usual formulas add to 1 somewhere, so they are only as accurate as 1 is."""
_STEEP = _labels("acos acosh asin atanh div log pow reciprocal rsqrt sqrt")

_NODE_COST = 20e-6


@cache
def _plain(label: str) -> str:
    return label.lower().replace("_", "")


def kind(node: Node[Op]) -> str:
    return _plain(node.op.label)


def bodies(node: Node[Op]) -> Iterable[Graph]:
    return node.op.bodies.values() if isinstance(node.op, BodyOp) else ()


def with_inner_nodes(nodes: Iterable[Node[Op]]) -> Iterator[Node[Op]]:
    """The nodes, and those in their bodies at any depth."""
    waiting = list(nodes)
    for node in waiting:
        yield node
        waiting += (inner for body in bodies(node) for inner in body.nodes)


def is_polynomial(node: Node[Op]) -> bool:
    """Two polynomials that agree on random values agree on all."""
    return kind(node) in _POLYNOMIAL


def jumps(node: Node[Op]) -> bool:
    """Whether the least change in a float input can change a result by a whole step."""
    if kind(node) in _JUMPING:
        return True
    dtype = node.output.fact.known_dtype
    whole = dtype is not None and not is_float(dtype)
    return whole and kind(node) not in MEASURING and kind(node) != "isnan"


def is_steep(node: Node[Op]) -> bool:
    """Whether it has a pole or an edge of its domain, where tiny values and their signs count."""
    return kind(node) in _STEEP


def sum_length(label: str, inputs: Sequence[int], output: int) -> float:
    """About how many terms make one element of the result, given the sizes of the tensors."""
    if not inputs or not output or label in MOVING or label in MEASURING or label in _POINTWISE:
        return 1
    if label in CONTRACTING and len(inputs) > 1:
        return max(1, math.sqrt(inputs[0] * inputs[1] / output))
    return max(16, inputs[0] / output)


def cost(label: str, inputs: Sequence[int], output: int) -> float:
    """An estimate in seconds. It comes from sizes, never from a clock, so that runs repeat."""
    if label in MOVING or label in MEASURING:
        return _NODE_COST + output * 3e-10
    products = output * sum_length(label, inputs, output) if label in CONTRACTING else 0
    return _NODE_COST + output * 1e-9 + sum(inputs) * 4e-10 + products * 6e-11
