"""`tract_core_scan`, which loads as ONNX's Scan with the fragment for its body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...builder import Builder
from ...errors import Undetermined, unknown_name
from ...facts import Fact, positive_axis
from ...node import Wire
from ...ops import AddAxes, Gather, RemoveAxes, Reshape
from ...symbolic import product
from . import syntax
from .arguments import Call, as_int, as_items, as_string
from .draft import Draft
from .interpreter import Interpreter, Scope
from .values import Invalid, Value

PARAMETERS = ("body", "scan", "full", "state", "output", "skip", "reset_every_turn")


class _Scanned(NamedTuple):
    """The body sees `abs(chunk)` positions of the axis at a time; below 0, from the far end."""

    parameter: str
    wire: Wire
    axis: int
    chunk: int


class _Output(NamedTuple):
    result: str
    kind: str  # "full" joins the values of all trips along the axis; "last" is the final one
    axis: int
    chunk: int


def add_scan(call: Call, interpreter: Interpreter, draft: Draft) -> list[Wire]:
    from ..onnx.control import Scan  # onnx is slow to import, and most models never come here

    if as_int(call.arguments.get("skip", 0)):
        raise Undetermined("it skips trips, as the scan of a stream does")
    name = as_string(call["body"])
    if name not in interpreter.fragments:
        raise Invalid(unknown_name("fragment", name, interpreter.fragments))
    fragment, tensor = interpreter.fragments[name], interpreter.target.tensor
    takes, gives = fragment.parameters, fragment.results
    full = {_member(p, takes): tensor(x) for p, x in _rows(call, "full", 2)}
    states = [
        (_member(p, takes), tensor(x), _member(r, gives)) for p, x, r in _rows(call, "state", 3)
    ]
    scanned = [
        _Scanned(
            _member(p, takes),
            x := tensor(given),
            positive_axis(as_int(axis), x.fact.rank),
            as_int(chunk),
        )
        for p, given, axis, chunk in _rows(call, "scan", 4)
    ]
    outputs = [
        _Output(_member(result, gives), as_string(kind), as_int(axis), as_int(chunk))
        for result, kind, axis, chunk in _rows(call, "output", 4)
    ]
    if not scanned or not all(each.chunk for each in scanned):
        raise Invalid("it needs a tensor to scan, in chunks of at least 1")
    if not outputs or any(each.kind not in ("full", "last") for each in outputs):
        raise Invalid('it needs outputs, each of them "full" or "last"')
    carried = [result for _, _, result in states]
    stacked = [each for each in outputs if each.kind == "full" or each.result not in carried]
    with draft.within(interpreter.path) as b:
        along = [_in_chunks(b, each) for each in scanned]
    outer = [*(wire for _, wire, _ in states), *along, *full.values()]

    with draft.body():
        b = draft.builder
        inputs = [b.source(p, Fact(x.fact.dtype, x.fact.shape)) for p, x, _ in states]
        for each, x in zip(scanned, along, strict=True):
            shape = (*x.fact.shape[: each.axis], *x.fact.shape[each.axis + 1 :])
            inputs.append(b.source(each.parameter, x.fact.reshaped(shape)))
        inputs += [b.source(parameter, x.fact) for parameter, x in full.items()]
        scope: Scope = {wire.name: wire for wire in inputs}
        for each, x in zip(scanned, inputs[len(states) :], strict=False):
            if abs(each.chunk) == 1:
                scope[each.parameter] = b.add(AddAxes((each.axis,)), x, name=f"{x.name}.chunk")
        values = interpreter.call_fragment(fragment, scope)
        results = {r.name: tensor(value) for r, value in zip(gives, values, strict=True)}
        ends = [results[result] for result in carried]
        for (parameter, first, _), last in zip(states, ends, strict=True):
            if first.fact.contradicts(last.fact):
                raise Invalid(
                    f"the state {parameter!r} starts as {first.fact}, but becomes {last.fact}"
                )
        axes = [_stacking_axis(each, results[each.result]) for each in stacked]
        ends += [results[each.result] for each in stacked]
        body = draft.graph(inputs, {f"result_{k}": end for k, end in enumerate(ends)}, name)

    attributes = {
        "body": body,
        "num_scan_inputs": len(scanned),
        "scan_input_axes": tuple(each.axis for each in scanned),
        "scan_input_directions": tuple(int(each.chunk < 0) for each in scanned),
    }
    if stacked:
        attributes["scan_output_axes"] = tuple(axes)
        backward = (each.kind == "full" and each.chunk < 0 for each in stacked)
        attributes["scan_output_directions"] = tuple(map(int, backward))
    with draft.within(interpreter.path) as b:
        op = Scan("Scan", attributes, 21, outputs=len(ends), captures=len(full))
        wires = b.add_node(op, outer).outputs
        stacks = dict(zip(stacked, wires[len(states) :], strict=True))
        return [
            _unstacked(b, each, stacks[each])
            if each in stacks
            else wires[carried.index(each.result)]
            for each in outputs
        ]


def _rows(call: Call, name: str, width: int) -> list[Sequence[Value]]:
    rows = [as_items(row) for row in as_items(call[name])]
    if name == "output":  # early versions of tract wrote no chunk here
        rows = [(*row, 1) if len(row) == width - 1 else row for row in rows]
    if any(len(row) != width for row in rows):
        raise Invalid(f"each item of {name!r} must be a tuple of {width}")
    return rows


def _member(value: Value, among: Sequence[syntax.Parameter]) -> str:
    """tract writes the names of its own nodes here, but makes identifiers of them in the body."""
    name, names = as_string(value), [each.name for each in among]
    escaped = "".join(c if c.isalnum() else "_" for c in name)
    for candidate in (name, escaped, f"_{escaped}", f"__{escaped[1:]}"):
        if candidate in names:
            return candidate
    raise Invalid(unknown_name("name in the body", name, names))


def _in_chunks(b: Builder, scanned: _Scanned) -> Wire:
    _, x, axis, chunk = scanned
    if abs(chunk) == 1:
        return x
    split = (x.fact.shape[axis] // abs(chunk), abs(chunk))
    return b.add(Reshape((*x.fact.shape[:axis], *split, *x.fact.shape[axis + 1 :])), x)


def _stacking_axis(output: _Output, result: Wire) -> int:
    if output.kind == "full" and not 0 <= output.axis < result.fact.rank:
        raise Invalid(f"the result {output.result!r} has no axis {output.axis}")
    return output.axis if output.kind == "full" else 0


def _unstacked(b: Builder, output: _Output, stack: Wire) -> Wire:
    """Scan stacks the trips on a new axis, where tract joins them along an old one."""
    if output.kind == "last":
        return b.add(Gather(0), stack, b.const(-1))
    shape, axis = stack.fact.shape, output.axis
    if shape[axis + 1] == 1:
        return b.add(RemoveAxes((axis + 1,)), stack)
    return b.add(
        Reshape((*shape[:axis], product(shape[axis : axis + 2]), *shape[axis + 2 :])), stack
    )
