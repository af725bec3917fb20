"""What the rules under test tell the generator.

Each rule gives a hint: its pattern if it has one, and the ops that it is `on` or that its code
mentions. A graph follows one hint. Its steered parts are that pattern, motifs that hold those ops,
chains of them in any order, and twins. A core op stands for the file ops that expand to it.

A function on "MaxPool" that asks for a "Pad" above gives MaxPool(Pad(x)), Pad(MaxPool(x)),
MaxPool(any op), two MaxPools of one wire, and above all the motif `pad-before-pool`.
"""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from random import Random

from ...graph import FileOp, Op
from ...graph.dtypes import FLOAT32
from ...graph.formats import op_catalog
from ...graph.patterns import ANY, Pattern, attribute, op, wire
from ...graph.patterns.language import (
    Alternatives,
    OpPattern,
    OutputOf,
    WirePattern,
    parts_under,
)
from ..rule import OpKind, PatternRule, Rule
from .choices import Choices, Key, Unfit
from .draft import REFUSALS, Draft, Style
from .drawing import PatternDrawer
from .leaves import LEADING
from .mentions import Literals, in_rule, in_text
from .motifs import MOTIFS, duplicates
from .repertoire import single_op

Weights = Mapping[str, float]  # of file ops

_WAYS = {"pattern": 20, "motif": 5, "chain": 6, "twins": 1}
_CHAIN_LENGTHS = {2: 6, 1: 2, 3: 2}
_STRANGER = 0.15  # the chance that a link of a chain is an op that the rule does not mention
_NEARLY_AS_MANY = 0.75  # Split is less than a whole mention of the core op Slice, but will do
_PER_MENTION = 8  # a motif is this much likelier for each mentioned op that it holds
_NAMED_KIND = 100  # and Neg is this much likelier as a Unary, if the rule says "neg"


@dataclasses.dataclass(frozen=True, eq=False)
class Hint:
    literals: Literals
    on: Sequence[OpKind] = ()
    pattern: Pattern | None = None

    @staticmethod
    def of(rule: Rule) -> "Hint":
        return Hint(in_rule(rule), rule.on, rule.pattern if isinstance(rule, PatternRule) else None)

    @cached_property
    def _mentions(self) -> list[Weights]:
        """For each op that is named, the file ops that it may be."""
        words, known = self.literals.words, _known_ops()
        parts = self.pattern.ops if self.pattern else ()
        stated = [x.kind if isinstance(x.kind, type) else x.label for x in parts]
        kinds = dict.fromkeys((*self.on, *stated, *words, *self.literals.core_ops))
        found = [
            {x: 1.0} if isinstance(x, str) else _expanding_to(x, words)
            for x in kinds
            if x in known or not isinstance(x, str)
        ]
        if not any(found):  # an attribute tells of the ops that have it
            found = [{x: 1.0 for x, names in known.items() if word in names} for word in words]
        return list(filter(None, found))

    @property
    def names_ops(self) -> bool:
        return bool(self._mentions)

    def _held(self, *roots: WirePattern) -> float:
        """How many of the mentioned ops lie under these."""
        held = _labels(*roots)
        return sum(max(x.get(y, 0) for y in (*held, "")) / max(x.values()) for x in self._mentions)

    def _narrowed(self, part: WirePattern) -> WirePattern:
        if not isinstance(part, Alternatives):
            return part
        counts = [self._held(each) for each in part.options]
        least = max(counts) - _NEARLY_AS_MANY
        return Alternatives(
            (*(x for x, k in zip(part.options, counts, strict=True) if k >= least),)
        )

    @cached_property
    def _motifs(self) -> dict[Pattern, float]:
        """Those that hold mentioned ops, without the alternatives that hold fewer."""
        if not self.names_ops:  # a rule for every op, such as one that merges equal nodes
            return {MOTIFS[name]: 1 for name in duplicates.MOTIFS}
        return {
            _rebuilt(motif, self._narrowed): _PER_MENTION ** min(count, 3) - 1
            for motif in MOTIFS.values()
            if (count := self._held(*motif.roots))
        }

    @cached_property
    def _in_file_ops(self) -> Pattern | None:
        if self.pattern and self.pattern.names_core_ops:
            with suppress(*REFUSALS):
                return _rebuilt(self.pattern, _lifted)
            return None
        return self.pattern

    def part(self, choices: Choices, key: Key, opset: int) -> Pattern:
        """Raises Unfit."""
        own = self._in_file_ops
        lacking = {"pattern": not own, "motif": not self._motifs}
        ways = {way: k for way, k in _WAYS.items() if not lacking.get(way)}
        if not self.names_ops:
            ways["twins"] = ways["chain"]
        match choices.weighted((*key, "way", "kind"), ways):
            case "pattern" if own:
                return own
            case "motif":
                return choices.weighted((*key, "pattern"), self._motifs)
            case "twins":
                return twins(next(self._links(choices, key, opset)), opset)
            case _:
                count = choices.weighted((*key, "links"), _CHAIN_LENGTHS)
                names = list(islice(self._links(choices, key, opset), count))
                part = single_op(names.pop()).roots[0]
                for place, name in enumerate(reversed(names)):
                    slot = choices.pick((*key, place, "slot"), _data_inputs(name, opset), 0.4)
                    part = op(name, *[ANY] * slot, part, others=ANY)
                return Pattern((part,), shared=True)

    def _links(self, choices: Choices, key: Key, opset: int) -> Iterator[str]:
        """Ops for a chain, from its end. Mostly the op that the rule is on, and then the others."""
        unused = list(self._mentions)
        for place in range(max(_CHAIN_LENGTHS)):
            at, among = (*key, "link", place), op_catalog().op_types(opset)
            stranger = _STRANGER * (1 if unused else 3)
            if self.names_ops and not choices.happens((*at, "stranger"), stranger):
                again = not unused or choices.happens((*at, "again"), 0.2)
                among = choices.pick((*at, "mention"), self._mentions if again else unused, 0.2)
                unused = [each for each in unused if each is not among]
            yield choices.weighted((*at, "pattern"), among)


def hints_in(source: str) -> list[Hint]:
    """One from all of the text, and one from each definition that names an op."""
    whole, known = Hint(in_text(source)), _known_ops()
    blocks = re.split(r"\n\n+(?=@|def |class )", source)
    named = ([x for x in in_text(each).words if x in known] for each in blocks)
    plain = Literals(x for x in whole.literals.found if x not in known)
    return [whole, *(Hint(plain, on) for on in named if on)] if whole.names_ops else []


def twins(name: str, opset: int) -> Pattern:
    """Two nodes with the same operands and attributes, until a near miss changes one."""
    form = op_catalog().form("", name, opset)
    if form is None:
        raise Unfit(f"opset {opset} has no {name}")
    operands = [wire(each.name) for each in form.inputs if each.required]
    settings = {each: attribute(f"{each}=") for each in form.settings}
    node = OpPattern(name, tuple(operands), settings, outputs=form.outputs[0])
    return Pattern((node, dataclasses.replace(node)), shared=True)


def _data_inputs(name: str, opset: int) -> list[int]:
    form = op_catalog().form("", name, opset)
    if form is None:
        raise Unfit(f"opset {opset} has no {name}")
    count = max(len(form.inputs), 2 * form.variadic)
    return [k for k in range(count) if k == 0 or form.input(k).meaning in LEADING]


def _labels(*roots: WirePattern) -> set[str]:
    return {part.label for part in parts_under(*roots) if isinstance(part, OpPattern)}


def _rebuilt(pattern: Pattern, change: Callable[[WirePattern], WirePattern]) -> Pattern:
    """With each part changed, operands first. What was shared stays shared."""

    @cache
    def rebuild(part: WirePattern) -> WirePattern:
        below = tuple(map(rebuild, part.children))
        match part:
            case OpPattern():
                return change(dataclasses.replace(part, inputs=below))
            case OutputOf() if isinstance(below[0], OpPattern):
                return OutputOf(below[0], part.slot)
            case _:
                return change(Alternatives(below)) if below else part

    return Pattern(tuple(map(rebuild, pattern.roots)), pattern.shared)


def _lifted(part: WirePattern) -> WirePattern:
    """File ops in the place of a core op. Of its fields, only the words tell which."""
    if not (isinstance(part, OpPattern) and isinstance(part.kind, type)):
        return part
    weights = _expanding_to(part.kind, [x for x in part.attributes.values() if type(x) is str])
    if not weights:
        raise Unfit(f"no op is known to expand to {part.label}")
    likely = [name for name, weight in weights.items() if weight >= max(weights.values()) / 4]
    return op(likely, *part.inputs, others=ANY)


@cache
def _known_ops() -> dict[str, list[str]]:
    """Each file op, with the names of its attributes."""
    catalog = op_catalog()
    forms = {
        x: catalog.form("", x, k) for k in sorted(catalog.opsets()) for x in catalog.op_types(k)
    }
    return {name: list(form.settings) for name, form in forms.items() if form}


def _expanding_to(kind: type[Op], words: Sequence[str]) -> Weights:
    """The file ops that hold this core op, weighted by how much of them it is."""
    found: Counter[str] = Counter()
    for name, core in () if issubclass(FileOp, kind) or issubclass(kind, FileOp) else _expansions():
        for each in (x for x in core if isinstance(x, kind)):
            named = any(type(x) is str and x in words for x in each.settings().values())
            found[name] += (_NAMED_KIND if named else 1) / len(core) ** 3  # pyright: ignore[reportArgumentType]
    return found


@cache
def _expansions() -> list[tuple[str, list[Op]]]:
    """The core ops of drawn nodes. There are as many of each file op as it is common."""
    found: list[tuple[str, list[Op]]] = []
    opset, random = next(iter(op_catalog().opsets())), Random(0)
    for name in Counter(op_catalog().op_types(opset)).elements():
        draft = Draft(Choices(random, {}), Literals(), Style(opset, FLOAT32, True, False))
        with suppress(*REFUSALS):
            node = PatternDrawer(single_op(name), draft, ()).plant()[0].node
            if isinstance(node.op, FileOp) and (wired := node.op.wired(node.input_facts)):
                found.append((name, [x.op for x in wired.nodes if x.is_operation]))
    return found
