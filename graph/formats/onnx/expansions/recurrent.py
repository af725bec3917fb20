"""RNN, GRU and LSTM. One wiring of each cell serves to unroll short runs and to step long ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....builder import Builder
from ....dtypes import Array, accumulator
from ....errors import FactError, Undetermined
from ....evaluator import compute
from ....facts import Fact
from ....lowering.products import linear
from ....lowering.spans import pick, split_axis, stack
from ....node import Wire
from ....op import Context
from ....ops import Broadcast, Transpose
from ....traits import Purpose, Trait, Traits, Use
from ..op import DEFAULT_OPSET, OnnxOp, expansion, kernel
from .rule_sets import same_dtype

_LONGEST_UNROLLED = 8
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), 0),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), 1),
    **dict.fromkeys(("Affine", "ScaledTanh", "HardSigmoid"), 2),
}

State = Sequence[Wire]
Activation = Callable[[Wire], Wire]


def _activate(b: Builder, name: str, settings: dict[str, float], x: Wire) -> Wire:
    alpha, beta = settings.get("alpha", 1), settings.get("beta", 0)
    if name == "Affine":
        return b.binary("add", b.binary("mul", x, alpha), beta)
    if name == "ScaledTanh":
        return b.binary("mul", b.unary("tanh", b.binary("mul", x, beta)), alpha)
    op = OnnxOp(name, settings, DEFAULT_OPSET)
    return op.wire(b, [x])[0] if op.expansion else b.add(op, x)


def _activations(b: Builder, op: OnnxOp) -> Iterator[Activation]:
    """In the file's order. Each takes as many of the alphas and betas as it has use for."""
    spellings = {name.lower(): name for name in _PARAMETERS}
    values = {name: list(op.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for given in op.attributes.get("activations") or _ACTIVATIONS[op.op_type] * 2:
        if given.lower() not in spellings:
            raise FactError(f"there is no activation {given!r}")
        name = spellings[given.lower()]
        taken = list(values)[: _PARAMETERS[name]]
        yield partial(_activate, b, name, {key: values[key].pop(0) for key in taken if values[key]})


def _parts(b: Builder, x: Wire, count: int, axis: int) -> list[Wire]:
    return split_axis(b, x, axis, [x.fact.shape[axis] // count] * count)


@dataclass(frozen=True)
class _Cell:
    """One direction. `step` takes one time's projected input and the state, and gives the next."""

    b: Builder
    op: OnnxOp
    weights: Wire
    bias: Wire | None
    peepholes: Wire | None
    activations: Sequence[Activation]

    def step(self, x: Wire, state: State) -> State:
        if self.op.op_type == "GRU":
            return [self._gru(x, *state)]
        gates = self.b.binary("add", x, linear(self.b, state[0], self.weights, self.bias))
        return [self._gate(0, gates)] if self.op.op_type == "RNN" else self._lstm(gates, state[1])

    def _gate(self, activation: int, x: Wire, other: Wire | None = None) -> Wire:
        b, limit = self.b, self.op.get("clip")
        x = b.binary("add", x, other) if other else x
        if limit is not None:
            x = b.binary("min", b.binary("max", x, -limit), limit)
        return self.activations[activation](x)

    def _gru(self, x: Wire, hidden: Wire) -> Wire:
        b = self.b
        x_update, x_reset, x_new = _parts(b, x, 3, 1)
        biases = _parts(b, self.bias, 3, 0) if self.bias else [None] * 3
        to_update, to_reset, to_new = zip(_parts(b, self.weights, 3, 0), biases, strict=True)
        update = self._gate(0, x_update, linear(b, hidden, *to_update))
        reset = self._gate(0, x_reset, linear(b, hidden, *to_reset))
        if self.op["linear_before_reset"]:
            recalled = b.binary("mul", reset, linear(b, hidden, *to_new))
        else:
            recalled = linear(b, b.binary("mul", reset, hidden), *to_new)
        fresh = b.binary("mul", b.binary("sub", 1, update), self._gate(1, x_new, recalled))
        return b.binary("add", fresh, b.binary("mul", update, hidden), name="hidden")

    def _lstm(self, gates: Wire, memory: Wire) -> State:
        b = self.b
        *sums, candidate = _parts(b, gates, 4, 1)
        peepholes = _parts(b, self.peepholes, 3, 0) if self.peepholes else []

        def gate(index: int, seen: Wire) -> Wire:
            peep = b.binary("mul", peepholes[index], seen) if peepholes else None
            return self._gate(0, sums[index], peep)

        admit = gate(0, memory)
        keep = b.binary("sub", 1, admit) if self.op["input_forget"] else gate(2, memory)
        admitted = b.binary("mul", admit, self._gate(1, candidate))
        memory = b.binary("add", b.binary("mul", keep, memory), admitted, name="memory")
        return [
            b.binary("mul", gate(1, memory), self.activations[2](memory), name="hidden"),
            memory,
        ]


CellRunner = Callable[[_Cell, Wire, State, Sequence[int]], tuple[Wire, State]]
"""Runs a cell over the projected input. It gives every time's output, and the last state."""


def _wire(
    b: Builder, op: OnnxOp, scan: CellRunner, steps: int, inputs: Sequence[Wire | None]
) -> State:
    dtype = next(filter(None, inputs)).fact.dtype
    given = [wire and b.cast(wire, accumulator(dtype)) for wire in inputs]
    x, weights, recurrence, bias, *first, peepholes = given + [None] * (7 - len(given))
    if not (x and weights and recurrence):
        raise FactError("it needs an input and two sets of weights")
    swap = Transpose((1, 0, 2))
    if op.get("layout"):
        x, first = b.add(swap, x), [each and b.add(swap, each) for each in first]
    shape = x.fact.shape[1], recurrence.fact.shape[2]
    activations = _activations(b, op)
    runs: list[tuple[Wire, State]] = []
    for way in range(2 if op["direction"] == "bidirectional" else 1):
        biases = _parts(b, pick(b, bias, way), 2, 0) if bias else [None, None]
        own = [each for _, each in zip(_ACTIVATIONS[op.op_type], activations, strict=False)]
        peep = peepholes and pick(b, peepholes, way)
        cell = _Cell(b, op, pick(b, recurrence, way), biases[1], peep, own)
        state = [
            pick(b, each, way) if each else b.add(Broadcast(shape), b.const(0, x.fact.dtype))
            for each in first[: 2 if op.op_type == "LSTM" else 1]
        ]
        times = range(steps)[:: -1 if way or op["direction"] == "reverse" else 1]
        runs.append(scan(cell, linear(b, x, pick(b, weights, way), biases[0]), state, times))
    y = stack(b, [outputs for outputs, _ in runs], 1)
    last = [stack(b, each, 0) for each in zip(*(state for _, state in runs), strict=True)]
    if op.get("layout"):
        y, last = b.add(Transpose((2, 0, 1, 3)), y), [b.add(swap, each) for each in last]
    return [b.cast(wire, dtype) for wire in (y, *last)][: op.outputs]


def _unrolled(cell: _Cell, x: Wire, state: State, times: Sequence[int]) -> tuple[Wire, State]:
    outputs: dict[int, Wire] = {}
    for time in times:
        state = cell.step(pick(cell.b, x, time), state)
        outputs[time] = state[0]
    return stack(cell.b, [outputs[time] for time in sorted(times)], 0), state


def _customized(op: OnnxOp) -> bool:
    usual = _ACTIVATIONS[op.op_type] * 2
    names = list(op.attributes.get("activations", ()))
    return (
        names != usual[: len(names)] or op.get("clip") is not None or bool(op.get("input_forget"))
    )


@expansion(*_GATES, rules=same_dtype)
def unroll(b: Builder, op: OnnxOp, x: Wire, *others: Wire | None) -> State:
    steps = x.fact.shape[int(op.get("layout", 0))]
    if not isinstance(steps, int) or not 0 < steps <= _LONGEST_UNROLLED:
        raise Undetermined(f"only a fixed number of steps up to {_LONGEST_UNROLLED} is unrolled")
    if any(others[3:4]) or _customized(op):
        raise Undetermined(
            "ONNX's reference ignores its options, so nothing could check the result"
        )
    return _wire(b, op, _unrolled, steps, [x, *others[:3], *others[4:]])


def _facts(
    op: OnnxOp, x: Fact, weights: Fact, recurrence: Fact, *_: Fact | None
) -> tuple[Fact, ...]:
    (outer, inner, _features), (ways, _gates, width) = x.shape, recurrence.shape
    if op.get("layout"):
        return x.reshaped((outer, inner, ways, width)), *[x.reshaped((outer, ways, width))] * 2
    return x.reshaped((outer, ways, inner, width)), *[x.reshaped((ways, inner, width))] * 2


def _traits(op: OnnxOp, x: Fact, weights: Fact, recurrence: Fact, *_: Fact | None) -> Traits:
    flags = Trait.NEAR_ONE | Trait.CONTRACTS
    if not all(fact.known for fact in (x, weights, recurrence)):
        return Traits(flags)
    lengths = Use(4, Purpose.LENGTH, x.shape[op.get("layout", 0)])
    operations = x.shape[0] * x.shape[1] * (weights.size + recurrence.size)
    return Traits(flags, (lengths,), x.shape[2] + recurrence.shape[2], operations)


@kernel(*_GATES, facts=_facts, traits=_traits)
def step_through(
    context: Context, op: OnnxOp, x: Array, *others: Array | None
) -> tuple[Array, ...]:
    """A sample that is past its length keeps its state and gives zeros."""
    b = Builder(wide=context.wide)
    lengths = others[3] if len(others) > 3 else None

    def scan(cell: _Cell, inputs: Wire, first: State, times: Sequence[int]) -> tuple[Wire, State]:
        projected, *state = compute([inputs, *first], {}, context)
        now = b.source("x", inputs.fact.reshaped(inputs.fact.shape[1:]))
        before = [b.source("state", Fact(each.dtype, each.shape)) for each in state]
        after = cell.step(now, before)
        outputs = np.zeros((len(times), *state[0].shape), state[0].dtype)
        for time in times:
            values = dict(zip((now, *before), (projected[time], *state), strict=True))
            stepped = compute(after, values, context)
            live = True if lengths is None else time < lengths[:, None]
            outputs[time] = np.where(live, stepped[0], 0)
            state = [np.where(live, *pair) for pair in zip(stepped, state, strict=True)]
        if lengths is not None:  # with no step at all, onnxruntime drops the first state too
            state = [np.where(lengths[:, None] > 0, each, 0) for each in state]
        return b.const(outputs), [b.const(each) for each in state]

    wires = [None if each is None else b.const(each) for each in (x, *others[:3], *others[4:])]
    return tuple(compute(_wire(b, op, scan, x.shape[op.get("layout", 0)], wires), {}, context))
