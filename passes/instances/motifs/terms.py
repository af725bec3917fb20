"""The variables and small pieces that the families of motifs share."""

from typing import Any

from ....graph.patterns import ANY, constant, either, number, op, wires
from ..derived import RankedWire, Surroundings, derived, shaped

Motifs = dict[str, Any]  # each a root, or a list of roots

x, y, z = wires("x y z")
c, d, w = constant("c"), constant("d"), constant("w")
k, n = number("k"), number("n")
END = 2**63 - 1  # how exporters write a slice with no end

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
RANDOM = ("RandomUniformLike", "RandomNormalLike", "Bernoulli")
UNARY = ("Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Exp", "Floor", "LeakyRelu", "Identity")
REDUCTIONS = (
    "ReduceSum",
    "ReduceMean",
    "ReduceMax",
    "ReduceMin",
    "ReduceProd",
    "ReduceL1",
    "ReduceL2",
    "ReduceSumSquare",
    "ReduceLogSum",
    "ReduceLogSumExp",
)

axis = derived(lambda at: at.axis(), "axis")
same_axis = derived(lambda at: [at.value("axis")])
long_axis = derived(lambda at: [at.axis(least=2)], "axes")
twin = shaped(lambda at: at.shape("x"), "twin")  # another wire of the shape of x


def of_rank(least: int, most: int = 0) -> Any:
    return RankedWire("x", ranks=range(least, (most or least) + 1))


matrix, rows, image = of_rank(2), of_rank(2, 4), of_rank(3, 4)


def transposed(a: Any) -> Any:
    return op.Transpose(a, perm=ANY)


def reshaped(a: Any) -> Any:
    return op.Reshape(a, shape=ANY, others=ANY)


def unsqueezed(a: Any) -> Any:
    return op.Unsqueeze(a, axes=ANY)


def regrouped(a: Any) -> Any:
    return either(reshaped(a), unsqueezed(a), op.Flatten(a, axis=ANY), op.Squeeze(a, axes=ANY))


def cast(a: Any) -> Any:
    return op.Cast(a, to=ANY)


def elementwise(a: Any) -> Any:
    return either(op(UNARY, a), op(ARITHMETIC, a, c), op(ARITHMETIC, a, y), cast(a))


def swapped(a: Any) -> Any:
    """Its last two axes."""
    return op.Transpose(a, perm=derived(lambda at: _swap(at.rank())))


def _swap(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def cut(a: Any, axes: Any = None, steps: Any = None) -> Any:
    """A slice on one axis, with bounds from either end."""
    starts = derived(lambda at: [at.pick((0, 1, 0, 1, 2, -1, -2))])
    ends = derived(lambda at: [at.pick((END, -1, 1, 2, 3))])
    axes = axes or derived(lambda at: [at.axis(least=2)])
    return op.Slice(a, axes=axes, starts=starts, ends=ends, **({"steps": steps} if steps else {}))


def _inside(at: Surroundings) -> list[int]:
    (along,) = at.value("axes")
    return [at.pick(range(1, at.length(along)))]


def halves(a: Any) -> tuple[Any, Any]:
    """Two slices that meet."""
    middle = derived(_inside, "middle")
    return (
        op.Slice(a, axes=long_axis, starts=[0], ends=middle),
        op.Slice(a, axes=long_axis, starts=middle, ends=[END]),
    )


def joined(*parts: Any) -> Any:
    """On the axis that `long_axis` chose."""
    return op.Concat(*parts, axis=derived(lambda at: at.value("axes")[0]))
