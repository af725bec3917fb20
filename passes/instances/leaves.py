"""The leaves of a pattern: its wires, constants, numbers and attributes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...graph import Fact, Wire
from ...graph.builder import constant_like
from ...graph.dtypes import INT64, Array, DType, is_float, is_integer
from ...graph.forms import Formal, Meaning, OpForm
from ...graph.patterns.conditions import holds
from ...graph.patterns.language import (
    AnyAttribute,
    AnyConstant,
    AnyNumber,
    AnyWire,
    FixedValue,
    WirePattern,
    identity,
)
from ..driver import RULE_FAILURES
from ..rule import PATIENCE
from ..watchdog import Hung, time_limit
from .admission import INDEX_INPUT
from .arguments import AnyTensor, ArgumentDrawer
from .choices import Key, Unfit
from .derived import Derivation, DerivedConstant, RankedWire, ShapedWire, Surroundings
from .draft import Draft
from .values import DTYPES, RANKS, fixed

LEADING = (
    Meaning.DATA,
    Meaning.BROADCAST,
    Meaning.JOINED,
    Meaning.FACTOR,
)  # may be drawn before the first
_RUN_TIME = (Meaning.STARTS, Meaning.ENDS, Meaning.INDICES)  # settings that models take as inputs
_ANY_DATA = Formal("", Meaning.DATA, dtypes=DTYPES)
NO_FORM = OpForm([_ANY_DATA], True, {}, {}, range(1, 2), "?", RANKS, False, True)


class Wanted(NamedTuple):
    """What the ops below are likely to need of a wire."""

    dtypes: Sequence[DType] = DTYPES
    ranks: range = RANKS


@dataclasses.dataclass
class NodeTry:
    """One try at a node."""

    key: Key
    form: OpForm
    wanted: Wanted
    arguments: ArgumentDrawer
    given: dict[int, Wire] = dataclasses.field(default_factory=dict[int, Wire])

    def give(self, position: int, wire: Wire) -> None:
        if position == 0 or not self.given:
            self.arguments.x = (wire.fact.items or [wire.fact])[0].shape
        self.given[position] = wire
        self.arguments.note(self.form.input(position), wire.fact)

    def wanted_at(self, position: int) -> Wanted:
        form, formal = self.form, self.form.input(position)
        dtypes = [each for each in DTYPES if each in (formal.dtypes or DTYPES)]
        if formal.tie == form.result_tie:
            dtypes = [each for each in dtypes if each in self.wanted.dtypes] or dtypes
        for k, wire in self.given.items():
            if formal.tie and form.input(k).tie == formal.tie and wire.fact.known:
                dtypes = [wire.fact.dtype]
        own = form.ranks if position == 0 else RANKS
        below = self.wanted.ranks if form.keeps_rank and not self.given else RANKS
        return Wanted(dtypes, range(max(own[0], below[0]), min(own.stop, below.stop)) or own)


class LeafDrawer:
    def __init__(self, draft: Draft, miss: float) -> None:
        """`miss` is the chance, at each place, of something else than the pattern says."""
        self._draft, self._miss = draft, miss
        self._choices, self._values = draft.choices, draft.values
        self.bound: dict[object, Any] = {}  # by identity: wires, nodes, attributes and numbers

    @property
    def _earlier(self) -> list[Wire]:
        return [wire for wire in self.bound.values() if isinstance(wire, Wire)]

    def misses(self, key: Key, what: str) -> bool:
        return bool(self._miss) and self._choices.happens((*key, what), self._miss)

    def setting(self, wanted: Any, key: Key, drawn: Callable[[], Any]) -> Any:
        if not isinstance(wanted, AnyAttribute):
            return wanted
        if wanted.name in self.bound and not self.misses(key, "another value"):
            return self.bound[wanted.name]
        value = drawn()
        if not isinstance(cast("object", value), np.dtype | None):  # a node shows these otherwise
            _require(wanted, value)
        if wanted.name:
            self.bound.setdefault(wanted.name, value)
        return value

    def derive(self, derivation: Derivation, key: Key, call: NodeTry) -> Any:
        return derivation(Surroundings(self._choices, key, self.bound, call.arguments.x))

    def _dtype(self, key: Key, position: int, call: NodeTry) -> DType:
        options, formal = call.wanted_at(position).dtypes, call.form.input(position)
        wires = (*call.given.values(), *self._earlier)
        usual = [*(wire.fact.known_dtype for wire in wires), self._draft.style.dtype]
        if (
            INT64 in options
            and all(map(is_integer, formal.dtypes))
            and formal.meaning not in LEADING
        ):
            usual = [INT64]
        likely = [each for each in usual if each is not None and each in options][:1]
        if len(options) == 1 or (likely and not self._choices.happens((*key, "odd dtype"), 0.1)):
            return (likely or options)[0]
        return self._values.dtype((*key, "dtype"), options)

    def leaf(self, part: WirePattern, key: Key, position: int, call: NodeTry) -> Wire:
        draft = self._draft
        if isinstance(known := self.bound.get(identity(part)), Wire):
            if not self.misses((*call.key, position), "another wire"):
                return known
            kind = AnyWire if known.fact.value is None else AnyConstant
            return self._tensor(kind(""), (*call.key, position), known.fact)
        if isinstance(part, DerivedConstant):
            fixed_part = FixedValue(np.asarray(self.derive(part.derive, key, call)))
            return self.bound.setdefault(identity(part), self.leaf(fixed_part, key, position, call))
        if isinstance(part, AnyWire | AnyConstant):
            wire = self._variable(part, key, position, call)
            if isinstance(part, AnyWire) or wire.fact.value is not None:
                _require(part, wire.fact if isinstance(part, AnyWire) else wire.fact.value)
            self.bound[identity(part)] = wire
            return wire
        dtype, formal = self._dtype(key, position, call), call.form.input(position)
        if isinstance(part, FixedValue):
            value = constant_like(part.value, dtype)
        else:
            assert isinstance(part, AnyNumber)
            value = constant_like(
                self._values.number(key, dtype) if known is None else known, dtype
            )
            self.bound[identity(part)] = _require(part, value.item())
        key, x = (*key, *call.key[-1:]), call.arguments.x
        if self.misses(key, "another number"):
            value = self._nudged(key, value)
        if not value.ndim and formal.meaning in LEADING:
            if x and self._choices.happens((*key, "ones"), 0.05):
                value = value.reshape([1] * len(x))
            elif self.misses(key, "spread"):
                shape = self._values.broadcasting(key, x)
                value = np.full([d if isinstance(d, int) else 1 for d in shape], value)
                if value.size > 1 and self._choices.happens((*key, "but one"), 0.3):
                    value.flat[-1] = self._values.number(key, dtype)
        if formal.meaning in (*LEADING, Meaning.FLOAT) and self.misses(key, "overridable"):
            return draft.input(key, Fact(dtype, value.shape), "w", value)
        return draft.constant(key, value, getattr(part, "name", ""))

    def _nudged(self, key: Key, value: Array) -> Array:
        """One of its elements is a little off, or has the other sign."""
        changed, at = value.copy(), self._choices.pick((*key, "at"), range(value.size))
        old = changed.flat[at].item()
        options = [old + 1, old - 1, -old]
        options += [old + 1e-6, old * 1.001, old * 2] if is_float(value.dtype) else []
        changed.flat[at] = self._choices.pick((*key, "nudge"), options)
        return changed

    def _variable(
        self, part: AnyWire | AnyConstant, key: Key, position: int, call: NodeTry
    ) -> Wire:
        formal, choices = call.form.input(position), self._choices
        if isinstance(part, ShapedWire):
            fact = Fact(self._dtype(key, position, call), self.derive(part.derive, key, call))
            is_new = not self._earlier or choices.happens((*key, "new"), 0.5)
            return self._input(part, key, fact) if is_new else self._tensor(part, key, fact)
        if not call.given and formal.meaning in (*LEADING, Meaning.SHAPED):
            return self._first(part, key, position, call)
        other_meaning = position == 0 and formal.meaning is not call.form.input(1).meaning
        if formal.meaning in LEADING and other_meaning:
            formal = _ANY_DATA
        if not self._draft.style.free and formal.meaning in LEADING:  # a rule may assume too much
            formal = choices.pick((*key, "any shape"), (formal, _ANY_DATA), 0.7)
        if (value := call.arguments.draw(key, formal)) is None:
            raise Unfit(f"no value is known for {formal.name}")
        return self._made(value, part, key, position, call)

    def by_keyword(self, value: Any, key: Key, position: int, call: NodeTry) -> Wire:
        """What the pattern writes as an attribute, in an opset that takes it as an input."""
        return self._made(value, AnyConstant(""), key, position, call)

    def _made(
        self, value: Any, part: AnyWire | AnyConstant, key: Key, position: int, call: NodeTry
    ) -> Wire:
        draft, meaning = self._draft, call.form.input(position).meaning
        dtype, free = self._dtype(key, position, call), draft.style.free
        if isinstance(value, AnyTensor):
            fact = Fact(dtype, value.shape)
            if meaning in (Meaning.BROADCAST, Meaning.DATA, Meaning.ADDEND) or fact.small:
                return self._tensor(part, key, fact, meaning in LEADING)
            if isinstance(part, AnyWire):  # no constant has a symbolic size, or many elements
                return self._input(part, key, fact)
            return self._tensor(part, key, fact.reshaped(fixed(fact.shape)))
        varies = isinstance(part, AnyWire) or self.misses(key, "no constant")
        if (
            varies
            and (meaning in _RUN_TIME or not free)
            and self._choices.happens((*key, "input"), 0.12)
        ):
            return draft.input(
                key, Fact(dtype, np.shape(value)), INDEX_INPUT if free else part.name
            )
        return draft.setting(key, value, dtype, free or varies)

    def _first(self, part: AnyWire | AnyConstant, key: Key, position: int, call: NodeTry) -> Wire:
        """An operand that has no other beside it yet."""
        draft, choices, formal = self._draft, self._choices, call.form.input(position)
        dtypes, ranks = call.wanted_at(position)
        ranks = part.ranks if isinstance(part, RankedWire) else ranks
        earlier = self._earlier
        constant = isinstance(part, AnyConstant) or draft.happens((*key, "constant"), 0.04)
        if draft.wires and draft.style.free and not (constant or earlier):
            fitting = [
                x for x in draft.wires[::-1] if x.fact.dtype in dtypes and x.fact.rank in ranks
            ]
            if not choices.happens((*key, "apart"), 0.3 if formal.dims else 0.08):
                return choices.pick((*key, "wire"), fitting, 0.7)
        dtype = self._dtype(key, position, call)
        if formal.meaning is Meaning.SHAPED:
            shape = call.arguments.draw(key, formal).shape
        elif earlier and not choices.happens((*key, "unrelated"), 0.1):
            other = choices.pick((*key, "beside"), earlier, 0.5).fact.shape
            same = choices.happens((*key, "same shape"), 0.4)
            shape = other if same else self._values.shape_beside(key, other)
        else:
            shape = self._values.free_shape(key, draft.style.symbolic and not constant, ranks)
        if constant:
            return self._tensor(AnyConstant(part.name), key, Fact(dtype, shape))
        return self._input(part, key, Fact(dtype, shape))

    def _tensor(
        self, part: AnyWire | AnyConstant, key: Key, fact: Fact, is_data: bool = True
    ) -> Wire:
        """Of any values. Unless it `is_data`, it is a weight, and so mostly a constant."""
        draft, choices = self._draft, self._choices
        if isinstance(part, AnyConstant):
            if self.misses(key, "no constant"):
                return self._input(part, key, fact)
            own = [wire for wire in self._earlier if wire.fact.value is not None]
        else:
            own = self._earlier + draft.wires[::-1] * draft.style.free
        alike = [
            x for x in own if (x.fact.known_dtype, x.fact.known_shape) == (fact.dtype, fact.shape)
        ]
        often = draft.style.free and isinstance(part, AnyWire)
        if alike and choices.happens((*key, "same wire"), 0.5 if often else 0.2):
            return choices.pick((*key, "which"), alike)
        if isinstance(part, AnyWire) and choices.happens((*key, "input"), 0.5 if is_data else 0.2):
            return self._input(part, key, fact)
        value = draft.any_array(key, fact)
        if draft.happens((*key, "overridable"), max(0.02, self._miss)):
            return draft.input(key, Fact(value.dtype, value.shape), "w", value)
        return draft.constant(key, value, part.name)

    def _input(self, part: AnyWire | AnyConstant, key: Key, fact: Fact) -> Wire:
        fact = Fact(fact.dtype, fact.shape)
        wire = self._draft.input(key, fact, "" if self._draft.style.free else part.name)
        self._draft.wires.append(wire)
        return wire


def _require(part: AnyWire | AnyConstant | AnyNumber | AnyAttribute, value: Any) -> Any:
    """A predicate that raises is let through, so that the run of the rule reports it."""
    if part.where:
        try:
            with time_limit(PATIENCE):
                accepted = holds(part.where, value)
        except Hung:
            raise
        except RULE_FAILURES:
            accepted = True
        if not accepted:
            raise Unfit(f"where= refuses the {part.name or 'value'} that was drawn")
    return value
