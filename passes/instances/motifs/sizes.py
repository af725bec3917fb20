"""Shape arithmetic, as exporters write it, and the ops that read its results."""

from typing import Any

import numpy as np

from ....graph.patterns import ANY, either, op, optional
from ..derived import derived
from .terms import (
    ARITHMETIC,
    COMPARISONS,
    END,
    Motifs,
    cast,
    cut,
    elementwise,
    k,
    regrouped,
    reshaped,
    rows,
    transposed,
    twin,
    x,
    y,
)


def _size(a: Any, index: Any = None) -> Any:
    """One length, as a vector."""
    index = (
        derived(lambda at: at.pick(range(-at.length(0), at.length(0)))) if index is None else index
    )
    return op.Unsqueeze(op.Gather(op.Shape(a), indices=index), axes=[0])


def _vector(*parts: Any) -> Any:
    return op.Concat(*parts, axis=0)


_shape = op.Shape(x)
_moved = either(cut(rows), transposed(rows), regrouped(rows), elementwise(rows))
_count = op.Gather(_shape, indices=0)
_positions = op.Range(0, _count, 1)
_fill = op.ConstantOfShape(_shape, value=derived(lambda at: np.full(1, at.pick((0, 1, 2.5)), "f4")))
_unless_inferred = op.Where(op.Equal(_vector(_size(x, 0), [-1]), -1), 1, _vector(_size(x, 0), [-1]))

MOTIFS: Motifs = {
    "shape-of-op": either(op.Shape(_moved, others=ANY), op.Size(_moved)),
    "size-of-op": _size(_moved),
    "item-of-part-of-shape": op.Gather(op.Shape(rows, start=ANY, end=ANY), indices=0),
    "slice-of-shape": cut(op.Shape(rows, others=ANY), [0], derived(lambda at: [at.pick((1, 2))])),
    "size-arithmetic": op(
        (*ARITHMETIC, *COMPARISONS, "Mod", "Max"), _size(rows), either(k, _size(x))
    ),
    "magnitude-of-size": op.Abs(op(("Add", "Sub"), _size(rows), k)),
    "size-as-factor": op(ARITHMETIC, x, op.CastLike(either(_size(x), op.Size(x)), x)),
    "cast-of-shape": cast(cast(_shape)),
    "product-of-shape": op.Reshape(rows, op.ReduceProd(_shape)),
    "reshape-like": op.Reshape(optional(op.Relu(reshaped(x))), _shape),
    "reshape-like-other": op.Reshape(transposed(rows), either(_shape, op.Shape(twin))),
    "reshape-by-sizes": op.Reshape(rows, either(_vector(_size(x), [-1]), _vector([-1], _size(x)))),
    "reshape-by-all-sizes": op.Reshape(rows, _vector(_size(x, 1), _size(x, 0), [-1]), others=ANY),
    "reshape-by-product": op.Reshape(rows, _vector(_size(x, 0) * _size(x, 1), [-1])),
    "reshape-by-leading-sizes": op.Reshape(
        rows, _vector(op.Slice(_shape, starts=[0], ends=[-1]), either([1, -1], [-1, 1], [-1]))
    ),
    "expand-like": op(ARITHMETIC, x, op.Expand(either(y, x, k), _shape)),
    "expand-as-exported": op.Expand(op.Flatten(rows), _unless_inferred),
    "slice-by-size": op.Slice(
        rows, [0], optional(op(("Sub", "Div"), _size(x), k)), either([0], [-1])
    ),
    "slice-from-size": op.Slice(rows, _size(x, 0) - either(1, 2), [END], [0]),
    "filled-like": op(ARITHMETIC, op.CastLike(_fill, x), x),
    "cast-of-fill": cast(either(_fill, op.ConstantOfShape([2, 3]))),
    "gather-by-range": op.Gather(x, op.Range(either(0, 1), _count, either(1, 2))),
    "scatter-by-range": op.ScatterND(x, op.Unsqueeze(_positions, axes=[-1]), twin, others=ANY),
    "shape-of-data": op.Shape(op.NonZero(x)),
}
