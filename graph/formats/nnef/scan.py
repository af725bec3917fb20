"""`tract_core_scan`, which loads as a Scan with the fragment for its body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...builder import Builder
from ...control import Scan, ScanAxis
from ...errors import Undetermined, unknown_name
from ...graph import Graph
from ...node import Wire
from ...ops import AddAxes, Gather, RemoveAxes, Reshape
from ...symbolic import product
from . import syntax
from .arguments import NnefCall, as_int, as_items, as_string
from .draft import GraphDraft
from .interpreter import Interpreter, Variables
from .values import Invalid, NnefValue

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


class _State(NamedTuple):
    parameter: str
    first: Wire
    result: str


class _Layout:
    """The arguments of a scan, checked against the fragment that is its body."""

    def __init__(self, call: NnefCall, interpreter: Interpreter) -> None:
        name, tensor = as_string(call["body"]), interpreter.target.tensor
        if name not in interpreter.fragments:
            raise Invalid(unknown_name("fragment", name, interpreter.fragments))
        self.fragment = interpreter.fragments[name]
        takes, gives = self.fragment.parameters, self.fragment.results
        self.full = {_member(name, takes): tensor(x) for name, x in _rows(call, "full", 2)}
        self.states = [
            _State(_member(name, takes), tensor(first), _member(result, gives))
            for name, first, result in _rows(call, "state", 3)
        ]
        self.scanned = [
            _Scanned(_member(name, takes), tensor(x), as_int(axis), as_int(chunk))
            for name, x, axis, chunk in _rows(call, "scan", 4)
        ]
        self.outputs = [
            _Output(_member(result, gives), as_string(kind), as_int(axis), as_int(chunk))
            for result, kind, axis, chunk in _rows(call, "output", 4)
        ]
        if not self.scanned or not all(each.chunk for each in self.scanned):
            raise Invalid("it needs a tensor to scan, in chunks of at least 1")
        if not self.outputs or any(each.kind not in ("full", "last") for each in self.outputs):
            raise Invalid('it needs outputs, each of them "full" or "last"')
        self.carried = [state.result for state in self.states]
        self.stacked = [
            each for each in self.outputs if each.kind == "full" or each.result not in self.carried
        ]


def add_scan(call: NnefCall, interpreter: Interpreter, draft: GraphDraft) -> list[Wire]:
    if as_int(call.arguments.get("skip", 0)):
        raise Undetermined("it skips trips, as the scan of a stream does")
    layout = _Layout(call, interpreter)
    with draft.within(interpreter.path) as b:
        chunked = [_in_chunks(b, each) for each in layout.scanned]
    with draft.body():
        body = _body(layout, chunked, interpreter, draft)
    op = Scan(
        graphs={"body": body},
        captures=len(layout.full),
        scanned=tuple(ScanAxis(each.axis, each.chunk < 0) for each in layout.scanned),
        stacked=tuple(
            ScanAxis(each.axis, each.chunk < 0) if each.kind == "full" else ScanAxis()
            for each in layout.stacked
        ),
    )
    inputs = [*(state.first for state in layout.states), *chunked, *layout.full.values()]
    with draft.within(interpreter.path) as b:
        wires = b.add_node(op, inputs).outputs
        finals = dict(zip(layout.carried, wires, strict=False))
        stacks = dict(zip(layout.stacked, wires[len(layout.states) :], strict=True))
        return [
            _unstacked(b, each, stacks[each]) if each in stacks else finals[each.result]
            for each in layout.outputs
        ]


def _body(
    layout: _Layout, chunked: list[Wire], interpreter: Interpreter, draft: GraphDraft
) -> Graph:
    b, fragment = draft.builder, layout.fragment
    inputs = [b.source(name, x.fact.reshaped(x.fact.shape)) for name, x, _ in layout.states]
    scope: Variables = {wire.name: wire for wire in inputs}
    for (name, _, axis, chunk), x in zip(layout.scanned, chunked, strict=True):
        part = b.source(name, x.fact.reshaped(x.fact.shape[:axis] + x.fact.shape[axis + 1 :]))
        inputs.append(part)
        scope[name] = (
            part if abs(chunk) > 1 else b.add(AddAxes((axis,)), part, name=f"{name}.chunk")
        )
    for name, x in layout.full.items():
        scope[name] = captured = b.source(name, x.fact)
        inputs.append(captured)
    values = map(interpreter.target.tensor, interpreter.call_fragment(fragment, scope))
    results = dict(zip((result.name for result in fragment.results), values, strict=True))
    for name, first, result in layout.states:
        if first.fact.contradicts(last := results[result].fact):
            raise Invalid(f"the state {name!r} starts as {first.fact}, but becomes {last}")
    for result, kind, axis, _ in layout.stacked:
        if kind == "full" and not 0 <= axis < results[result].fact.rank:
            raise Invalid(f"the result {result!r} has no axis {axis}")
    names = [*layout.carried, *(each.result for each in layout.stacked)]
    outputs = {f"{name}.{slot}": results[name] for slot, name in enumerate(names)}
    return draft.graph(inputs, outputs, fragment.name)


def _rows(call: NnefCall, name: str, width: int) -> list[Sequence[NnefValue]]:
    rows = [as_items(row) for row in as_items(call[name])]
    if name == "output":  # early versions of tract wrote no chunk here
        rows = [(*row, 1) if len(row) == width - 1 else row for row in rows]
    if any(len(row) != width for row in rows):
        raise Invalid(f"each item of {name!r} must be a tuple of {width}")
    return rows


def _member(value: NnefValue, among: Sequence[syntax.Parameter]) -> str:
    """tract writes the names of its own nodes here, but makes identifiers of them in the body."""
    name, names = as_string(value), [each.name for each in among]
    escaped = "".join(c if c.isalnum() else "_" for c in name)
    for candidate in (name, escaped, f"_{escaped}", f"__{escaped[1:]}"):
        if candidate in names:
            return candidate
    raise Invalid(unknown_name("name in the body", name, names))


def _in_chunks(b: Builder, scanned: _Scanned) -> Wire:
    name, x, axis, chunk = scanned
    if not 0 <= axis < x.fact.rank:
        raise Invalid(f"{name!r} has no axis {axis}")
    if abs(chunk) == 1:
        return x
    split = (x.fact.shape[axis] // abs(chunk), abs(chunk))
    return b.add(Reshape((*x.fact.shape[:axis], *split, *x.fact.shape[axis + 1 :])), x)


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
