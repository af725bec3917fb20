"""Small steps that many wirings take."""

from collections.abc import Sequence
from typing import Any

from ....builder import Builder
from ....dtypes import INT64
from ....errors import FactError
from ....facts import Fact, positive_axis
from ....node import Wire
from ....ops import AddAxes
from ....symbolic import Dim, is_runtime


def aligned(b: Builder, *wires: Wire) -> list[Wire]:
    """NNEF lines shapes up on the left, so a tensor of lower rank gains trailing axes."""
    rank = max(wire.fact.rank for wire in wires)
    return [
        x if x.fact.rank in (0, rank) else b.add(AddAxes(tuple(range(x.fact.rank, rank))), x)
        for x in wires
    ]


def binary(b: Builder, kind: str, x: Wire, y: Wire) -> Wire:
    x, y = aligned(b, x, y)
    return b.binary(kind, x, y)


def axes_of(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    positive = sorted(positive_axis(axis, rank) for axis in axes)
    if len(set(positive)) < len(positive):
        raise FactError("an axis is named twice")
    return tuple(positive)


def sizes(b: Builder, dims: Dim | Sequence[Dim] | Wire) -> Wire:
    return dims if isinstance(dims, Wire) else b.literal(Fact.of_dims(dims, INT64))


def depends_on_data(*dims: Dim) -> bool:
    """No core op may hold such a size, so it takes an ONNX op that reads it from a wire."""
    return any(map(is_runtime, dims))


def onnx_node(
    b: Builder, op_type: str, *inputs: Wire | None, outputs: int = 1, **attributes: Any
) -> Sequence[Wire]:
    """Add a standard ONNX op, which brings its own expansion or kernel."""
    from ...onnx.op import OnnxOp  # onnx is slow to import, and most models never come here

    absent = tuple(position for position, wire in enumerate(inputs) if wire is None)
    op = OnnxOp(op_type, attributes, 21, absent_inputs=absent, outputs=outputs)
    return b.add_node(op, [wire for wire in inputs if wire]).outputs


def onnx(b: Builder, op_type: str, *inputs: Wire | None, **attributes: Any) -> Wire:
    return onnx_node(b, op_type, *inputs, **attributes)[0]
