"""Taking tensors apart and joining them: slices, splits, gathers, scatters and sequences."""

from typing import Any

import numpy as np

from ....graph.patterns import ANY, either, many, op, optional
from ..derived import Surroundings, derived, shaped, table
from .terms import (
    END,
    REDUCTIONS,
    UNARY,
    Motifs,
    axis,
    c,
    cut,
    elementwise,
    halves,
    joined,
    long_axis,
    regrouped,
    rows,
    same_axis,
    transposed,
    twin,
    unsqueezed,
    w,
    x,
)


def _positions(at: Surroundings) -> Any:
    """One index, all of them, a run, or any few."""
    length = at.length(at.value("axis")) if "axis" in at.bound else min(at.lengths(), default=1)
    first, count = at.pick(range(-length, length)), at.pick((2, 3))
    run = np.arange(first, min(first + count, length))
    few = [at.pick(range(-length, length)) for _ in range(count)]
    return at.pick([first, [first], np.arange(length), run, run[::-1], few])


def _gathered(a: Any, along: Any = None) -> Any:
    along = along or derived(lambda at: at.axis())
    return op.Gather(a, axis=along, indices=derived(_positions))


def _item(a: Any, index: Any) -> Any:
    return op.Gather(a, axis=axis, indices=index)


def _empty(at: Surroundings) -> Any:
    return np.zeros([0, *at.lengths()[1:]])


def _every_row(at: Surroundings) -> Any:
    return np.arange(at.length(0))[:: at.pick((1, 1, -1)), None]


def _every_element(at: Surroundings) -> Any:
    return np.indices(at.lengths())[at.pick(range(at.rank()))]


_steps = derived(lambda at: [at.pick((1, 2, 2, 3, -1))])
_wide = shaped(lambda at: [at.pick((4, 6, 5)) for _ in range(at.pick((2, 3)))], "x")
_pair = op.Concat(x, twin, axis=axis)
_parts = op.Split(_wide, axis=axis, outputs=2)
_inner = op(UNARY, _wide)
_first, _second = halves(x)
_tokens = shaped(lambda at: (at.pick((2, 1)), at.pick((3, 2)), 4), "x")
_rows = op.Reshape(_tokens, shape=[-1, 4])
_product = op(UNARY, _rows @ table(lambda _: np.arange(12).reshape(4, 3) - 5))
_unmerged = op.Reshape(_product, shape=derived(lambda at: [*at.lengths("x")[:2], -1]))
_sequence = either(op.SequenceConstruct(x, twin), op.SplitToSequence(x, others=ANY))
_inside = op.Slice(_inner, starts=[1], ends=[3], axes=[0])
_across = op.Slice(op.Slice(_inner, starts=[0], ends=[2], axes=[1]), starts=[1], ends=[2], axes=[0])

MOTIFS: Motifs = {
    "two-slices": cut(cut(_wide)),
    "two-slices-on-one-axis": cut(cut(_wide, long_axis), long_axis),
    "two-strided-slices": cut(cut(_wide, long_axis, _steps), long_axis, _steps),
    "whole-slice": op.Slice(x, axes=long_axis, starts=[0], ends=[END], steps=_steps),
    "slice-to-its-length": op.Slice(
        x, starts=derived(lambda at: [0] * at.rank()), ends=derived(lambda at: at.lengths())
    ),
    "reversal": op.Slice(x, axes=long_axis, starts=[-1], ends=[-END], steps=[-1]),
    "empty-slice": op.Concat(op.Slice(op.Abs(x), starts=[1], ends=[1], axes=[0]), x, axis=0),
    "halves": [_first, _second],
    "halves-rejoined": either(joined(_first, _second), joined(_second, _first)),
    "halves-of-op": list(halves(elementwise(_wide))),
    "overlapping-slices": [cut(_inner, long_axis), cut(_inner, long_axis)],
    "slices-on-two-axes": [_inside, _across],
    "slice-of-elementwise": cut(elementwise(rows)),
    "slice-of-layout": cut(either(transposed(rows), regrouped(rows))),
    "slice-of-concat": cut(_pair, same_axis),
    "slice-of-pad": cut(op.Pad(rows, pads=derived(lambda at: [1] * 2 * at.rank()), others=ANY)),
    "slice-of-axis-op": cut(op(("Softmax", "LogSoftmax", "LpNormalization"), rows, axis=axis)),
    "slice-of-reduction": cut(op(REDUCTIONS, _wide, axes=long_axis, keepdims=ANY)),
    "slice-of-product": cut(optional(rows @ w + c)),
    "slice-of-merged-rows": op.Slice(_unmerged, starts=[-1], ends=[END], axes=[1]),
    "split-rejoined": either(op.Concat(*_parts, axis=axis), op.Concat(*_parts[::-1], axis=ANY)),
    "split-of-concat": list(op.Split(_pair, axis=axis, outputs=2)),
    "split-in-one": op.Split(x, axis=ANY),
    "part-of-split": op(UNARY, either(*_parts)),
    "two-concats": op.Concat(many(), _pair, either(x, _pair), axis=axis),
    "concats-on-two-axes": op.Concat(_pair, _pair, axis=ANY),
    "concat-of-one": op.Concat(x, axis=ANY),
    "concat-with-empty": op.Concat(x, table(_empty), optional(twin), axis=0),
    "concat-of-like-ops": either(*(op.Concat(op(f, x), op(f, twin), axis=axis) for f in UNARY)),
    "stack": op.Concat(unsqueezed(x), op.Unsqueeze(twin, axes=ANY), axis=ANY),
    "gather-of-constants": _gathered(rows),
    "gather-of-op": either(_gathered(elementwise(rows)), _gathered(transposed(rows))),
    "item-of-op": _item(op(UNARY, rows), derived(lambda at: at.pick((0, -1, [0])))),
    "few-rows-of-op": _item(_inner, derived(lambda at: at.pick(([1, 2], [2, 0, 1], [1, 1, 0])))),
    "gather-of-concat": _gathered(_pair, axis),
    "two-gathers": _gathered(_gathered(rows)),
    "every-item": [_item(_wide, 0), _item(_wide, 1), _item(_wide, 2)],
    "gather-every-row": op.GatherND(x, table(_every_row)),
    "gather-every-element": op.GatherElements(x, table(_every_element), axis=ANY),
    "scatter-every-row": op.ScatterND(x, table(_every_row), twin, others=ANY),
    "scatter-every-element": op.ScatterElements(x, table(_every_element), twin, others=ANY),
    "item-of-sequence": op.SequenceAt(_sequence, position=derived(lambda at: at.pick((0, 1, -1)))),
    "concat-of-sequence": op.ConcatFromSequence(_sequence, axis=0, others=ANY),
    "length-of-sequence": op.SequenceLength(_sequence),
    "item-of-merged-rows": op.Gather(
        _unmerged, indices=derived(lambda at: at.pick((0, -1))), axis=1
    ),
    "first-of-merged-rows": op.Slice(_unmerged, starts=[0], ends=[1], axes=[1]),
}
