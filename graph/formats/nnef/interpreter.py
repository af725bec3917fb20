"""Evaluating the bodies of the graph and its fragments. Tensors are left to a `Target`."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from itertools import islice
from typing import Protocol, TypeAlias

from ...errors import unknown_name
from ...node import Wire
from ...symbolic import Expr
from . import syntax
from .arguments import NnefCall, as_float, as_int
from .syntax import Syntax, TextPosition
from .values import MAX_DEPTH, Invalid, NnefValue, compute, contents, describe, walk

Variables: TypeAlias = MutableMapping[str, NnefValue]

# Each operator's precedence, and the operation that it stands for between tensors.
_OPERATORS = {
    "in": (0, ""),
    "&&": (1, "and"),
    "||": (1, "or"),
    "<": (2, "lt"),
    "<=": (2, "le"),
    ">": (2, "gt"),
    ">=": (2, "ge"),
    "==": (2, "eq"),
    "!=": (2, "ne"),
    "+": (3, "add"),
    "-": (3, "sub"),
    "*": (4, "mul"),
    "/": (4, "div"),
    "^": (5, "pow"),
}
_BUILT_INS = {"length_of", "range_of", "shape_of", "integer", "scalar", "logical", "string"}
# These hold a whole graph, which takes much more of Python's stack than an expression.
_LEVELS = {"tract_core_scan": 20, "tract_core_submodel": 20}
_CONSTANTS = {"inf": math.inf, "NaN": math.nan}


class Target(Protocol):
    """What the interpreter needs from whoever builds the graph."""

    def parameters(self, operation: str) -> Iterable[str] | None: ...

    def invoke(self, call: NnefCall) -> NnefValue: ...

    def tensor(self, value: NnefValue) -> Wire: ...

    def assign(self, wire: Wire, identifier: str) -> Wire: ...

    def symbol(self, name: str, declare: bool) -> NnefValue | None: ...


class Budget:
    """Fragments can recurse and arrays can double, so a short text could take forever."""

    def __init__(self) -> None:
        self.steps = 100_000
        self.depth = 0
        self._texts: set[str] = set()

    def allow_for(self, text: str) -> None:
        """A text earns steps once. Reading it again, as a submodel, costs some."""
        self.spend(len(text) // 4 if text in self._texts else -4 * len(text))
        self._texts.add(text)

    def descend(self, levels: int = 1) -> None:
        self.depth += levels
        if self.depth > MAX_DEPTH:
            raise Invalid(f"expressions and fragments nest more than {MAX_DEPTH} deep")

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise Invalid("its fragments and arrays expand past the limit for a file of this size")


class Interpreter:
    def __init__(
        self, document: syntax.Document, target: Target, budget: Budget, for_tract: bool
    ) -> None:
        self.fragments = document.fragments
        self.target = target
        self.budget = budget
        self.for_tract = for_tract
        self.place = TextPosition(1, 1)  # after an error, where it arose
        self.path: list[str] = []  # the identifiers being assigned and the fragments between them
        self._generic: str | None = None
        self._declaring = False

    def run(
        self, body: Sequence[syntax.Assignment], scope: Variables, tensors: bool = False
    ) -> None:
        """With `tensors`, as in the graph's own body, every literal that is assigned is a node."""
        for assignment in body:
            self.place = assignment.place
            target, expression = assignment.target, assignment.value
            self.path.append(_first_name(target))
            if isinstance(expression, syntax.Invocation):
                several = isinstance(target, syntax.ArrayOf | syntax.TupleOf)
                value = self._invoke(expression, scope, len(target.items) if several else 1)
            else:
                value = self.evaluate(expression, scope)
            self.path.pop()
            self.place = assignment.place
            self._assign(target, value, scope, tensors)

    def _assign(self, target: Syntax, value: NnefValue, scope: Variables, tensors: bool) -> None:
        pending = [(target, value)]
        while pending:
            target, value = pending.pop()
            if isinstance(target, syntax.Identifier):
                if tensors and not any(isinstance(p, Wire | str | tuple) for p in walk(value)):
                    value = self.target.tensor(value)
                if isinstance(value, Wire):
                    value = self.target.assign(value, target.name)
                scope[target.name] = value
            elif isinstance(target, syntax.ArrayOf | syntax.TupleOf):
                values = value if isinstance(value, list | tuple) else [value]
                if len(values) != len(target.items):
                    raise Invalid(f"{len(values)} values are assigned to {len(target.items)} names")
                pending += reversed(list(zip(target.items, values, strict=True)))

    def evaluate(self, expression: Syntax, scope: Variables) -> NnefValue:
        self.budget.spend()
        match expression:
            case syntax.Literal(value):
                return self._paid([*value]) if isinstance(value, list) else value
            case syntax.Identifier():
                return self.look_up(expression, scope)
            case syntax.Invocation():
                return self._invoke(expression, scope)
            case _:
                self.budget.descend()
                value = self._compound(expression, scope)
                self.budget.depth -= 1
                return value

    def look_up(self, identifier: syntax.Identifier, scope: Mapping[str, NnefValue]) -> NnefValue:
        name = identifier.name
        if name in scope:
            return scope[name]
        value = _CONSTANTS.get(name) or self.target.symbol(name, self._declaring)
        if value is None:
            self.place = identifier.place
            raise Invalid(unknown_name("identifier", name, islice(reversed([*scope]), 200)))
        return value

    def _paid(self, array: list[NnefValue]) -> list[NnefValue]:
        for _ in walk(array):
            self.budget.spend()
        return array

    def _compound(self, expression: Syntax, scope: Variables) -> NnefValue:
        match expression:
            case syntax.ArrayOf(items):
                return self._paid([self.evaluate(item, scope) for item in items])
            case syntax.TupleOf(items):
                return tuple(self._paid([self.evaluate(item, scope) for item in items]))
            case syntax.Prefixed(symbol, operand):
                return self._prefixed(symbol, self.evaluate(operand, scope))
            case syntax.Chain():
                return self._chain(expression, scope)
            case syntax.Conditional(then, condition, otherwise):
                holds = as_int(self.evaluate(condition, scope))
                return self.evaluate(then if holds else otherwise, scope)
            case syntax.Comprehension():
                return self._comprehension(expression, scope)
            case syntax.Subscript(sequence, index):
                items = _sequence(self.evaluate(sequence, scope))
                position = as_int(self.evaluate(index, scope))
                if not -len(items) <= position < len(items):
                    raise Invalid(f"there is no item {position} among {len(items)}")
                return items[position]
            case _:
                assert isinstance(expression, syntax.SubscriptRange)
                items = _sequence(self.evaluate(expression.sequence, scope))
                ends = (expression.start, expression.end)
                span = slice(*(end and as_int(self.evaluate(end, scope)) for end in ends))
                return items[span] if isinstance(items, str) else self._paid([*items[span]])

    def _prefixed(self, symbol: str, value: NnefValue) -> NnefValue:
        if symbol == "+":
            return value
        if isinstance(value, bool) and symbol == "!":
            return not value
        if isinstance(value, int | float | Expr) and symbol == "-":
            return -value
        return self.target.invoke(NnefCall("neg" if symbol == "-" else "not", {"x": value}))

    def _chain(self, chain: syntax.Chain, scope: Variables) -> NnefValue:
        """Every operator binds to the left."""
        values = [self.evaluate(chain.first, scope)]
        waiting: list[str] = []

        def apply_down_to(precedence: int) -> None:
            while waiting and _OPERATORS[waiting[-1]][0] >= precedence:
                values[-2:] = [self._binary(waiting.pop(), values[-2], values[-1])]

        for symbol, operand in chain.rest:
            apply_down_to(_OPERATORS[symbol][0])
            waiting.append(symbol)
            values.append(self.evaluate(operand, scope))
        apply_down_to(0)
        return values[0]

    def _binary(self, symbol: str, left: NnefValue, right: NnefValue) -> NnefValue:
        if symbol == "in":
            return left in self._paid([*_sequence(right)])
        if isinstance(left, list | str) and (isinstance(left, str) or not self.for_tract):
            # tract takes every array for a tensor, and so adds where the specification joins.
            if symbol == "*" and isinstance(right, int):
                self.budget.spend(len(left) * max(right, 0))
                return left * right if isinstance(left, str) else self._paid(left * right)
            if isinstance(left, list) and isinstance(right, list) and symbol in ("+", "==", "!="):
                joined = self._paid(left + right)
                return joined if symbol == "+" else (left == right) == (symbol == "==")
        value = compute(symbol, left, right)
        if value is None:
            return self.target.invoke(NnefCall(_OPERATORS[symbol][1], {"x": left, "y": right}))
        if isinstance(value, str):
            self.budget.spend(len(value))
        return value

    def _comprehension(self, expression: syntax.Comprehension, scope: Variables) -> NnefValue:
        names = [name for name, _ in expression.loops]
        arrays = [_sequence(self.evaluate(array, scope)) for _, array in expression.loops]
        if len(set(map(len, arrays))) > 1:
            raise Invalid("the arrays of a comprehension differ in length")
        items: list[NnefValue] = []
        for values in zip(*arrays, strict=True):
            inner = ChainMap[str, NnefValue](dict(zip(names, values, strict=True)), scope)
            if not expression.condition or as_int(self.evaluate(expression.condition, inner)):
                items.append(self.evaluate(expression.item, inner))
        return self._paid(items)

    def _invoke(
        self, call: syntax.Invocation, scope: Variables, results: int | None = None
    ) -> NnefValue:
        levels = _LEVELS.get(call.name, 1)
        self.budget.descend(levels)
        self.place = call.place
        fragment = self.fragments.get(call.name)
        if fragment and fragment.body is not None:
            names: Iterable[str] | None = [parameter.name for parameter in fragment.parameters]
        else:
            names = ["x"] if call.name in _BUILT_INS else self.target.parameters(call.name)
            fragment = None
        # tract takes an unknown name in the shape of an input for a new symbol.
        declaring = self._declaring
        self._declaring |= call.name in ("external", "tract_core_external")
        arguments: dict[str, NnefValue] = {}
        for name, expression in _matched(call, names):
            arguments[name] = self.evaluate(expression, scope)
        self._declaring = declaring
        self.place = call.place
        generic = self._generic if call.generic == "?" else call.generic
        if fragment:
            values = self.call_fragment(fragment, arguments, generic)
            value = values[0] if len(values) == 1 else tuple(self._paid(values))
        elif call.name in _BUILT_INS and arguments:
            value = self._built_in(call.name, arguments["x"])
        else:
            value = self.target.invoke(NnefCall(call.name, arguments, generic, results))
        self.budget.depth -= levels
        return value

    def call_fragment(
        self, fragment: syntax.Fragment, scope: Variables, generic: str | None = None
    ) -> list[NnefValue]:
        """Inline the fragment. `scope` holds its arguments."""
        self.budget.spend(len(fragment.parameters) + len(fragment.body or ()))
        for parameter in fragment.parameters:
            if parameter.name not in scope:
                if parameter.default is None:
                    raise Invalid(f"{fragment.name}: the argument {parameter.name!r} is missing")
                scope[parameter.name] = self.evaluate(parameter.default, {})
            if parameter.is_tensor and isinstance(scope[parameter.name], list):
                scope[parameter.name] = self.target.tensor(scope[parameter.name])
        place, outer = self.place, self._generic
        self._generic = generic or fragment.generic
        self.path.append(fragment.name)
        self.run(fragment.body or (), scope)
        self.path.pop()
        self.place, self._generic = place, outer
        for result in fragment.results:
            if result.name not in scope:
                raise Invalid(f"{fragment.name} never assigns its result {result.name!r}")
        return [scope[result.name] for result in fragment.results]

    def _built_in(self, name: str, value: NnefValue) -> NnefValue:
        match name, value:
            case "length_of", _:
                return len(_sequence(value))
            case "range_of", _:
                return self._paid([*range(len(_sequence(value)))])
            case "shape_of", _:
                return [*self.target.tensor(value).fact.shape]
            case "string", bool():
                return str(value).lower()
            case "string", int() | float() | str():
                return str(value)
            case "logical", str():
                return bool(value)
            case "logical", _:
                return bool(as_float(value))
            case "scalar", _:
                return float(value) if isinstance(value, str) else as_float(value)
            case "integer", int() | Expr():
                return value + 0
            case "integer", _:
                return int(float(value) if isinstance(value, str) else as_float(value))
            case _:
                raise Invalid(f"{describe(value)} cannot be made a string")


def _first_name(target: Syntax) -> str:
    while isinstance(target, syntax.ArrayOf | syntax.TupleOf) and target.items:
        target = target.items[0]
    return target.name if isinstance(target, syntax.Identifier) else "_"


def _sequence(value: NnefValue) -> Sequence[NnefValue]:
    """tract lets a tensor of known contents, such as a shape, be used like an array."""
    items = contents(value) if isinstance(value, Wire) and value.fact.small else value
    if not isinstance(items, list | tuple | str):
        raise Invalid(f"{describe(value)} is not an array")
    return items


def _matched(call: syntax.Invocation, names: Iterable[str] | None) -> list[tuple[str, Syntax]]:
    """Each argument with its name. As in tract, one that the operation lacks is not evaluated."""
    if names is None:
        return [*((str(k), item) for k, item in enumerate(call.positional)), *call.keywords]
    names = list(names)
    if len(call.positional) > len(names):
        raise Invalid(f"{call.name} takes {len(names)} arguments, not {len(call.positional)}")
    matched = list(zip(names, call.positional, strict=False))
    matched += [(name, item) for name, item in call.keywords if name in names]
    if len(dict(matched)) < len(matched):
        raise Invalid(f"{call.name} is given an argument twice")
    return matched
