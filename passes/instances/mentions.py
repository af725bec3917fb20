"""What the code of a rule mentions: ops, attribute names, words and numbers.

A guard often accepts nothing but these, and a fault often lies just beside one of them.
"""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, cast

from ...graph import Op
from ...graph.patterns.language import AnyAttribute, FixedValue
from ..rule import PatternRule, Rule

_SHORTEST, _LONGEST = 7, 1024  # shorter lengths are drawn anyway, and longer ones cost too much
_DEEPEST = 8  # calls and nested tables that are followed
_LARGEST_TABLE = 256  # a larger one is data, and tells nothing about a guard
_NUMBER = r"(?<![\w.])-?\d{1,19}(?:\.\d*)?(?:[eE][-+]?\d+)?(?![\w.])"
_INTEGERS = r"(?<![\w\])])[\[(]((?: *-?\d{1,9} *,)* *-?\d{1,9} *)[\])]"


class Literals:
    """Mentioned values, by their sort."""

    def __init__(self, mentioned: Iterable[Any] = ()) -> None:
        self.found = found = list(mentioned)
        words = (x for x in found if isinstance(x, str) and x.isidentifier())
        self.words: list[str] = list(dict.fromkeys(words))
        self.lists: list[tuple[int, ...]] = list(dict.fromkeys(filter(is_integers, found)))
        numbers = [x for x in found if type(x) in (int, float) and abs(x) < 2**63]
        self.numbers: list[float] = list(dict.fromkeys(numbers))
        products = [math.prod(x for x in each if x > 0) for each in self.lists]
        whole = [x for x in (*numbers, *products) if isinstance(x, int)]
        self.lengths = sorted({x for x in whole if _SHORTEST <= x <= _LONGEST})
        classes = (x for x in found if isinstance(x, type))
        self.core_ops: list[type[Op]] = [x for x in dict.fromkeys(classes) if issubclass(x, Op)]


def is_integers(value: Any) -> bool:
    return type(value) is tuple and set(map(type, cast("tuple[object, ...]", value))) == {int}


def in_rule(rule: Rule) -> Literals:
    """In its pattern, its function, and the functions from the same folder that those call."""
    roots: list[Any] = [rule.function]
    if isinstance(rule, PatternRule):
        ops, parts = rule.pattern.ops, rule.pattern.parts
        settings = [value for op in ops for value in (*op.attributes.values(), op.others)]
        roots += [getattr(each, "where", None) for each in (*parts, *settings)]
        roots += [part.value.tolist() for part in parts if isinstance(part, FixedValue)]
        roots += [value for value in settings if not isinstance(value, AnyAttribute)]
    folder, seen = Path(rule.function.__code__.co_filename).parent, set[FunctionType]()

    def within(value: Any, depth: int) -> Iterator[Any]:
        if isinstance(value, FunctionType):
            own = depth == _DEEPEST or Path(value.__code__.co_filename).parent == folder
            if value in seen or not own:
                return
            seen.add(value)
        items = _items(value)
        yield items if isinstance(value, list | tuple) else value
        for item in items if depth and len(items) <= _LARGEST_TABLE else ():
            yield from within(item, depth - 1)

    return Literals(found for root in roots for found in within(root, _DEEPEST))


def _items(value: Any) -> tuple[Any, ...]:
    """What a value holds or refers to, in an order that no hash decides."""
    if isinstance(value, FunctionType):
        cells: list[Any] = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it was never assigned
                cells.append(cell.cell_contents)
        named = (value.__globals__.get(name) for name in _names(value.__code__))
        return (value.__code__, *cells, *(value.__defaults__ or ()), *named)
    if isinstance(value, CodeType):
        return value.co_consts
    if isinstance(value, Op) and dataclasses.is_dataclass(value):
        return (type(value), *value.settings().values())
    if isinstance(value, Mapping):
        return tuple(x for pair in cast("Mapping[Any, Any]", value).items() for x in pair)
    if isinstance(value, set | frozenset):
        return tuple(sorted(cast("Iterable[Any]", value), key=repr))
    return tuple(cast("Iterable[Any]", value)) if isinstance(value, list | tuple) else ()


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def in_text(source: str) -> Literals:
    """In source of any language, which is only read. A word counts in quotes or after a dot."""
    words = re.findall(r"""(?<=["'])\w+(?=["'])|(?<=\.)[A-Z]\w+""", source)
    numbers = [float(x) if re.search("[.eE]", x) else int(x) for x in re.findall(_NUMBER, source)]
    lists = [tuple(map(int, each.split(","))) for each in re.findall(_INTEGERS, source)]
    return Literals([*words, *numbers, *lists])
