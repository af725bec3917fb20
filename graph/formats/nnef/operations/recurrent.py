"""The fused cells that tract puts in the scans of recurrent layers."""

from __future__ import annotations

from ....builder import Builder
from ....errors import FactError
from ....lowering.spans import split_axis
from ....node import Wire
from ....ops import AddAxes, RemoveAxes, Reshape, Transpose
from ....symbolic import provably_differ
from ..op import Operand, Wires, operation
from .wiring import onnx_node


def _gates(b: Builder, x: Wire, state: Wire, count: int, hidden: int) -> list[Wire]:
    """The equal parts of the last axis, each in the shape of the state."""
    shape = (*state.fact.shape[:-1], count * hidden)
    if provably_differ(state.fact.shape[-1], hidden):
        raise FactError(f"the state {state.fact} does not have {hidden} units")
    x = x if x.fact.shape == shape else b.add(Reshape(shape), x)
    return split_axis(b, x, len(shape) - 1, [hidden] * count)


@operation("tract_core_lstm_epilogue", results=2)
def lstm_epilogue(b: Builder, preact: Operand, c_prev: Operand, hidden: int) -> Wires:
    *gates, candidate = _gates(b, preact, c_prev, 4, hidden)
    let_in, let_out, keep = (b.unary("sigmoid", gate) for gate in gates)
    new = b.binary("mul", let_in, b.unary("tanh", candidate))
    cell = b.binary("add", b.binary("mul", keep, c_prev), new)
    return b.binary("mul", let_out, b.unary("tanh", cell)), cell


@operation("tract_core_gru_epilogue")
def gru_epilogue(b: Builder, xh: Operand, rh: Operand, h_prev: Operand, hidden: int) -> Wire:
    (xz, xr, xn), (hz, hr, hn) = (_gates(b, x, h_prev, 3, hidden) for x in (xh, rh))
    keep = b.unary("sigmoid", b.binary("add", xz, hz))
    reset = b.unary("sigmoid", b.binary("add", xr, hr))
    new = b.unary("tanh", b.binary("add", xn, b.binary("mul", reset, hn)))
    return b.binary("add", new, b.binary("mul", keep, b.binary("sub", h_prev, new)))


@operation("tract_core_gru_seq", results=2)
def gru_seq(
    builder: Builder,
    x: Wire,
    w: Wire,
    r: Wire,
    b: Wire | None = None,
    *,
    initial_h: Wire,
    hidden: int,
    chunk: int,
    has_bias: bool = False,
) -> Wires:
    """One direction of ONNX's GRU, with the batch first."""
    add, swap = builder.add, Transpose((1, 0, 2))
    steps, last = onnx_node(
        builder,
        "GRU",
        add(swap, x),
        add(AddAxes((0,)), w),
        add(AddAxes((0,)), r),
        add(Reshape((1, 6 * hidden)), b) if b and has_bias else None,
        None,
        add(Reshape((1, x.fact.shape[0], hidden)), initial_h),
        outputs=2,
        hidden_size=hidden,
        direction="forward" if chunk > 0 else "reverse",
        linear_before_reset=1,
    )
    return add(swap, add(RemoveAxes((1,)), steps)), add(swap, last)
