"""Facts and formulas as short text: `f32[B,S,384]`, not `f32[batch_size, sequence_length, 384]`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count

from ...graph import Fact, Node, Op
from ...graph.dtypes import DType
from ...graph.symbolic import Shape
from ..draw.text import printable, shorten

LONGEST_SYMBOL = 4
_LONGEST_SETTINGS = 120
_COMMA_IN_BRACKETS = re.compile(r", (?=[^][]*\])")
_ROUNDED_UP = re.compile(r"floor\(\((\w+) \+ (\d+)\)/(\d+)\)")  # as strides leave a size
_NO_END = str(2**63 - 1)  # how exporters write the end of an open slice
_NO_START = str(-(2**63))


class Spelling:
    def __init__(self, symbols: Sequence[str]) -> None:
        self.short_names: dict[str, str] = {}
        taken = set(symbols)
        for name in symbols:
            if len(name) > LONGEST_SYMBOL:
                self.short_names[name] = next(each for each in _initials(name) if each not in taken)
                taken.add(self.short_names[name])
        names = "|".join(map(re.escape, sorted(self.short_names, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<!\w)(?:{names or '(?!)'})(?!\w|=(?!=))")
        self._tensor = cache(self._spell_tensor)

    @property
    def legend(self) -> str:
        return printable(", ".join(f"{short} = {name}" for name, short in self.short_names.items()))

    def brief(self, text: object) -> str:
        text = str(text).replace(_NO_END, "i64.max").replace(_NO_START, "i64.min")
        return self._pattern.sub(lambda found: self.short_names[found[0]], text)

    def in_full(self, sizes: Iterable[tuple[str, int]]) -> tuple[tuple[str, int], ...]:
        names = {short: name for name, short in self.short_names.items()}
        return tuple((names.get(name, name), size) for name, size in sizes)

    def settings(self, node: Node[Op]) -> str:
        facts = ([wire.fact for wire in wires] for wires in (node.inputs, node.outputs))
        text = _COMMA_IN_BRACKETS.sub(",", self.brief(node.op.describe_at(*facts)))
        return shorten(text, _LONGEST_SETTINGS)

    def fact(self, fact: Fact) -> str:
        return repr(fact) if fact.items else self._tensor(fact.known_dtype, fact.known_shape)

    def _spell_tensor(self, dtype: DType | None, shape: Shape | None) -> str:
        return _ROUNDED_UP.sub(_ceiling, self.brief(Fact(dtype, shape)).replace(", ", ","))


def _ceiling(found: re.Match[str]) -> str:
    size, added, divisor = found.groups()
    return f"⌈{size}/{divisor}⌉" if int(added) + 1 == int(divisor) else found[0]


def _initials(name: str) -> Iterator[str]:
    letters = "".join(word[0] for word in re.findall("[A-Z]+", name.upper())) or "D"
    yield from (letters[0], letters[:2], letters[:3])
    yield from (f"{letters[0]}{number}" for number in count(2))
