"""Ops that move or repeat elements: reshapes, transposes, expansions and pads."""

import math
from typing import Any

import numpy as np

from ....graph.patterns import ANY, attribute, either, op, optional
from ..derived import Derivation, Surroundings, derived, shaped
from .terms import (
    ARITHMETIC,
    Motifs,
    axis,
    c,
    elementwise,
    matrix,
    of_rank,
    regrouped,
    reshaped,
    rows,
    transposed,
    twin,
    unsqueezed,
    x,
    y,
)


def _unit_axes(at: Surroundings) -> list[int]:
    units = [k - at.pick((0, at.rank())) for k, dim in enumerate(at.shape()) if dim == 1]
    return at.pick([[each] for each in units] + [units] * bool(units))


def _squeezed(a: Any) -> Any:
    return either(op.Squeeze(a, axes=derived(_unit_axes)), op.Squeeze(a))


def _wider(at: Surroundings) -> list[int]:
    stretched = [at.pick((1, 2, 3)) if dim == 1 else at.pick((1, dim)) for dim in at.shape()]
    return [*at.pick([(), (1,), (2,)]), *(dim if isinstance(dim, int) else 1 for dim in stretched)]


def _expanded(a: Any) -> Any:
    return op.Expand(a, shape=derived(_wider))


def _each_axis(*options: int, times: int = 1) -> Any:
    return derived(lambda at: [at.pick(options) for _ in range(times * at.rank())])


def _padded(a: Any) -> Any:
    return op.Pad(a, pads=_each_axis(0, 0, 1, 2, -1, times=2), others=ANY)


def _to(a: Any, shape: Derivation) -> Any:
    return op.Reshape(a, shape=derived(shape))


def _inverse(at: Surroundings) -> list[int]:
    return np.argsort(at.value("perm")).tolist()


_own_shape, _shape_of_x = derived(lambda at: at.lengths()), derived(lambda at: at.lengths("x"))
_units = shaped(lambda at: [at.pick((1, 1, 2, 3)) for _ in range(at.pick((2, 3, 4)))], "x")
_permuted = op.Transpose(rows, perm=attribute("perm"))
_cube = shaped(lambda _: (2, 3, 4), "x")
_merged = _to(either(of_rank(3), _cube), lambda at: [math.prod(at.lengths()[:2]), at.length(2)])
_blocks = _to(
    shaped(lambda at: (1, 4 * at.pick((1, 2)), 2, 3), "x"), lambda at: [1, 2, 2, -1, 2, 3]
)

MOTIFS: Motifs = {
    "two-transposes": transposed(transposed(rows)),
    "transpose-and-back": op.Transpose(optional(op.Relu(_permuted)), perm=derived(_inverse)),
    "between-transposes": transposed(elementwise(transposed(rows))),
    "transposed-operands": op(ARITHMETIC, _permuted, op.Transpose(twin, perm=attribute("perm"))),
    "transposed-parts": op.Concat(_permuted, op.Transpose(twin, perm=attribute("perm")), axis=axis),
    "transpose-in-order": op.Transpose(x, perm=derived(lambda at: list(range(at.rank())))),
    "transpose-of-units": transposed(_units),
    "transpose-then-regroup": either(regrouped(transposed(rows)), _padded(transposed(rows))),
    "reshape-between-transposes": transposed(regrouped(transposed(rows))),
    "transpose-between-reshapes": reshaped(transposed(reshaped(rows))),
    "transpose-of-merged": _to(op.Transpose(_merged), lambda at: np.roll(at.lengths("x"), 1)),
    "transpose-of-merged-tail": _to(
        op.Transpose(_to(_cube, lambda _: [2, -1])), lambda _: [3, 4, 2]
    ),
    "depth-to-space": _to(op.Transpose(_blocks, perm=[0, 3, 4, 1, 5, 2]), lambda _: [1, -1, 4, 6]),
    "two-reshapes": reshaped(reshaped(x)),
    "two-regroupings": regrouped(regrouped(x)),
    "same-shape": op(("Reshape", "Expand"), x, shape=_own_shape),
    "reshape-and-back": op.Reshape(
        either(elementwise(reshaped(x)), reshaped(x)), shape=_shape_of_x
    ),
    "flatten-of-matrix": op.Flatten(matrix, axis=ANY),
    "two-unsqueezes": unsqueezed(unsqueezed(x)),
    "two-squeezes": _squeezed(_squeezed(_units)),
    "squeeze-of-unsqueeze": _squeezed(unsqueezed(x)),
    "unsqueeze-of-squeeze": either(unsqueezed(_squeezed(_units)), reshaped(_squeezed(_units))),
    "expanded-operand": op((*ARITHMETIC, "Less", "Max", "Pow"), _expanded(x), y),
    "two-expands": _expanded(optional(_expanded(_units))),
    "tile": op.Tile(either(x, op.Tile(x, repeats=_each_axis(1, 2))), repeats=_each_axis(1, 1, 2)),
    "tiled-operand": op(ARITHMETIC, op.Tile(_units, repeats=_each_axis(1, 2, 3)), y),
    "pad-by-nothing": op.Pad(x, pads=_each_axis(0, times=2), others=ANY),
    "two-pads": _padded(_padded(rows)),
    "elementwise-of-pad": elementwise(_padded(rows)),
    "resize-by-one": op.Resize(of_rank(4), scales=_each_axis(1, 1, 1, 2), others=ANY),
    "constant-layout": x + either(transposed(c), regrouped(c), _expanded(c), _padded(c)),
}
