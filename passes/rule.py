"""A rule: a small named function from a node to a patch, or to a reason for declining."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..graph import FileOp, Graph, Node, Op, Patch, Undetermined
from .step import Origin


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

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or self.name).partition("\n\n")[0].replace("\n", " ")

    def origin(self, pass_name: str) -> Origin:
        code = self.function.__code__
        return Origin(pass_name, self.name, code.co_filename, code.co_firstlineno)

    def matches(self, op: Op) -> bool:
        return any(
            isinstance(op, FileOp) and op.label == on if isinstance(on, str) else isinstance(op, on)
            for on in self.on
        )

    def __call__(self, graph: Graph, node: Node[Op]) -> Patch | Declined:
        try:
            result = self.function(graph, node)
        except Undetermined as reason:
            return Declined(str(reason))
        if isinstance(result, Patch) and not result.explanation:
            result.explanation = self.summary
        return Declined("it gave no reason") if result is None else result


def rule(on: Pattern | tuple[Pattern, ...] = Op, name: str = "") -> Callable[[RuleFunction], Rule]:
    """`on` is a core op's class, the name of a file op such as "Gemm", or several of them."""

    def make(function: RuleFunction) -> Rule:
        patterns = on if isinstance(on, tuple) else (on,)
        return Rule(function, patterns, name or function.__name__.strip("_").replace("_", "-"))

    return make
