"""A rule: a small named function from a node to a patch, or to a reason for declining."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..graph import FileOp, Graph, Node, Op, Patch, Undetermined
from .step import Origin
from .watchdog import time_limit

PATIENCE = 10.0
"""Seconds that one call of a user's rule may take."""


@dataclass(frozen=True)
class Declined:
    reason: str


RuleFunction = Callable[[Graph, Node[Any]], Patch | Declined | None]
Pattern = type[Op] | str


@dataclass(frozen=True)
class Rule:
    function: RuleFunction
    on: tuple[Pattern, ...]
    name: str
    arguments: tuple[Any, ...] = field(default=(), compare=False)  # further ones, from its pass

    @cached_property
    def built_in(self) -> bool:
        return self.function.__module__.startswith(f"{__package__}.")

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or self.name).partition("\n\n")[0].replace("\n", " ")

    def origin(self, pass_name: str) -> Origin:
        code = self.function.__code__
        return Origin(pass_name, self.name, code.co_filename, code.co_firstlineno)

    def matches(self, op: Op) -> bool:
        classes, labels = self._patterns
        return isinstance(op, classes) or (isinstance(op, FileOp) and op.label in labels)

    @cached_property
    def _patterns(self) -> tuple[tuple[type[Op], ...], frozenset[str]]:
        classes = tuple(on for on in self.on if not isinstance(on, str))
        return classes, frozenset(on for on in self.on if isinstance(on, str))

    def __call__(self, graph: Graph, node: Node[Op]) -> Patch | Declined:
        try:
            with nullcontext() if self.built_in else time_limit(PATIENCE):
                result: Any = self.function(graph, node, *self.arguments)
        except Undetermined as reason:
            return Declined(str(reason))
        if isinstance(result, Patch) and not result.explanation:
            result.explanation = self.summary
        if not isinstance(result, Patch | Declined | None):
            raise TypeError(f"a rule returns a Patch or a Declined, not {type(result).__name__}")
        return Declined("it gave no reason") if result is None else result


def rule(on: Pattern | tuple[Pattern, ...] = Op, name: str = "") -> Callable[[RuleFunction], Rule]:
    """`on` is a core op's class, the name of a file op such as "Gemm", or several of them."""

    def make(function: RuleFunction) -> Rule:
        patterns = on if isinstance(on, tuple) else (on,)
        return Rule(function, patterns, name or function.__name__.strip("_").replace("_", "-"))

    return make
