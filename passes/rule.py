"""A rule: a small named function from a node to a patch, or to a reason for declining."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from ..graph import FileOp, Graph, InputError, Node, Op, Patch, Undetermined, Wire
from ..graph.errors import unknown_name
from ..graph.formats import op_catalog
from ..graph.patterns import Match, Matcher, Pattern
from ..graph.patterns.conditions import labels
from ..graph.patterns.language import OpPattern, WirePattern
from .making import NodeMaker
from .step import Origin
from .watchdog import time_limit

PATIENCE = 10.0
"""Seconds that one call of a user's rule may take."""


@dataclass(frozen=True)
class Declined:
    reason: str


NO_MATCH = Declined("its pattern does not match")
OpKind = type[Op] | str


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    on: tuple[OpKind, ...]
    name: str
    arguments: tuple[Any, ...] = field(default=(), compare=False)  # further ones, from its pass

    @cached_property
    def built_in(self) -> bool:
        return str(self.function.__module__).startswith(f"{__package__}.")  # None under `exec`

    @cached_property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or self.name).partition("\n\n")[0].replace("\n", " ")

    @property
    def wants_core_ops(self) -> list[bool]:
        """For each kind of op that it is for, whether only `expand` brings that about."""
        return [
            isinstance(on, type) and on is not Op and not issubclass(on, FileOp) for on in self.on
        ]

    def origin(self, pass_name: str) -> Origin:
        code = self.function.__code__
        return Origin(pass_name, self.name, code.co_filename, code.co_firstlineno)

    def matches(self, op: Op) -> bool:
        classes, labels = self._kinds
        return isinstance(op, classes) or (isinstance(op, FileOp) and op.label in labels)

    @cached_property
    def _kinds(self) -> tuple[tuple[type[Op], ...], frozenset[str]]:
        classes = tuple(on for on in self.on if not isinstance(on, str))
        return classes, frozenset(on for on in self.on if isinstance(on, str))

    @cached_property
    def _parameters(self) -> Sequence[str]:
        return list(inspect.signature(self.function).parameters)

    def __call__(self, graph: Graph, node: Node[Op]) -> Patch | Declined:
        given = {"new": NodeMaker(graph, node)} if "new" in self._parameters else {}
        try:
            with nullcontext() if self.built_in else time_limit(PATIENCE):
                result = self.function(graph, node, *self.arguments, **given)
                return self._outcome(result, given.get("new"), node.outputs)
        except Undetermined as reason:
            return Declined(str(reason))

    def _outcome(self, result: Any, new: NodeMaker | None, old: Sequence[Wire]) -> Patch | Declined:
        if isinstance(result, Declined | None):
            return result or Declined("it gave no reason")
        if not isinstance(result, Patch):
            if new is None:
                raise TypeError(
                    f"a rule returns a Patch or a Declined, not {type(result).__name__}"
                )
            result = new.replacing(old, result)
        result.explanation = result.explanation or self.summary
        return result


@dataclass(frozen=True)
class PatternRule(Rule):
    """Its function gets what the pattern binds, and `new`, `graph` and `node`, each by its name.

    It returns a wire for each root. If it declines, the next way to match is tried.
    """

    pattern: Pattern = field(kw_only=True)

    def __post_init__(self) -> None:
        if taken := set(self.pattern.names).intersection(_GIVEN):
            raise InputError(f"a pattern cannot bind {min(taken)!r}, which every rule may ask for")
        if unknown := [x for x in self._parameters if x not in (*_GIVEN, *self.pattern.names)]:
            raise unknown_name(
                f"parameter of {self.name}", unknown[0], [*_GIVEN, *self.pattern.names]
            )
        for part in self.pattern.ops:
            _check_keywords(part)

    @cached_property
    def _kinds(self) -> tuple[tuple[type[Op], ...], frozenset[str]]:
        """Formats spell the operators differently."""
        classes = tuple(on for on in self.on if not isinstance(on, str))
        in_files = (part for part in self.pattern.anchors if self.pattern.kinds(part)[0])
        return classes, frozenset(label for part in in_files for label in labels(part))

    @cached_property
    def _parameters(self) -> Sequence[str]:
        found = inspect.signature(self.function).parameters.values()
        names = [each.name for each in found if each.kind != each.VAR_KEYWORD]
        if len(names) < len(found):
            names += (name for name in self.pattern.names if name not in names)
        return names

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.pattern)

    @property
    def wants_core_ops(self) -> list[bool]:
        return [self.pattern.names_core_ops]

    def __call__(self, graph: Graph, node: Node[Op]) -> Patch | Declined:
        if self.pattern.has_predicates and not self.built_in:
            with time_limit(PATIENCE):
                return self._largest(graph, node)
        return self._largest(graph, node)

    def _largest(self, graph: Graph, node: Node[Op]) -> Patch | Declined:
        """Producers are visited first, so a root that is optional must be looked for below."""
        result = self._at(graph, node, node)
        if isinstance(result, Patch):
            below = node
            for _ in self.pattern.anchors[1:]:
                if (below := graph.sole_consumer(below.output)) is None:
                    break
                if isinstance(larger := self._at(graph, below, node), Patch):
                    result = larger
        return result

    def _at(self, graph: Graph, node: Node[Op], including: Node[Op]) -> Patch | Declined:
        refusals: list[Declined] = []

        def guard(match: Match) -> Patch | None:
            result = self.rewrite(graph, match) if including in match.nodes else NO_MATCH
            if isinstance(result, Patch):
                return result
            refusals.append(result)
            return None

        return self.matcher.search(graph, node, guard) or (refusals[0] if refusals else NO_MATCH)

    def rewrite(self, graph: Graph, match: Match) -> Patch | Declined:
        """What the function makes of one match."""
        node = match.roots[0].node
        new = NodeMaker(graph, node)
        given = match.bound | {"new": new, "graph": graph, "node": node}
        limited = self.built_in or self.pattern.has_predicates
        try:
            with nullcontext() if limited else time_limit(PATIENCE):
                result = self.function(**{x: new.handed(given[x]) for x in self._parameters})
                return self._outcome(result, new, match.roots)
        except Undetermined as reason:
            return Declined(str(reason))


_GIVEN = ("new", "graph", "node")


def _check_keywords(part: OpPattern) -> None:
    """Refuse one that the op has in no opset. An op that the catalog lacks may have any."""
    if not (part.attributes and isinstance(part.kind, str)):
        return
    newest = max(op_catalog().versions(part.domain, part.kind), default=1)
    forms = (op_catalog().form(part.domain, part.kind, k) for k in range(1, newest + 1))
    known = {x for form in forms if form for x in (*form.settings, *(y.name for y in form.inputs))}
    for name in part.attributes:
        if known and name not in known:
            raise unknown_name(f"attribute of {part.kind}", name, known)


def rule(
    on: OpKind | WirePattern | Sequence[OpKind] | Sequence[WirePattern] = Op,
    name: str = "",
    *,
    shared: bool = False,
) -> Callable[[Callable[..., Any]], Rule]:
    """`on` is a pattern, a core op's class, the name of a file op such as "Gemm", or several.

    Several patterns are the roots of one. With `shared`, a pattern also matches where other nodes
    read the wires inside it; those wires stay.
    """
    several = tuple(on) if isinstance(on, tuple | list) else (cast("Any", on),)
    roots = [each for each in several if isinstance(each, WirePattern)]
    kinds = tuple(each for each in several if isinstance(each, str | type))

    def make(function: Callable[..., Any]) -> Rule:
        if len(several) not in (len(roots), len(kinds)):
            raise InputError("on= takes either patterns, or names and classes of ops")
        own = name or function.__name__.strip("_").replace("_", "-")
        if not roots:
            return Rule(function, kinds, own)
        pattern = Pattern.of(roots, shared)
        anchors = (kind for part in pattern.anchors for kind in pattern.kinds(part) if kind)
        first = dict.fromkeys(type(kind) if isinstance(kind, Op) else kind for kind in anchors)
        return PatternRule(function, tuple(first), own, pattern=pattern)

    return make
