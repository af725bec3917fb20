"""Drawings as data for the page.

A line is a list of runs, `[text, role, address, cells]`, without the empty fields at the end. A
browser takes rare characters from other fonts, and turns right-to-left ones round with whatever
lies between them. So a run of those says how many cells it has, and the page gives it just those.
"""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

from ..draw.text import ClickTarget, Line, cells, joined

WIDTHS = 46, 100, 150  # columns that a phone, a laptop and a projector have room for
_RARE = re.compile("([^ -\xac\xae-\xff…•‹›←-↓−─-▟]+)")

Data = dict[str, Any]
Run = tuple[str | int, ...]
Addresses = Callable[[ClickTarget], str]  # the fragment that a click leads to, if any


def _nowhere(target: ClickTarget) -> str:
    return ""


def runs_of(line: Line, address_of: Addresses = _nowhere) -> list[Run]:
    runs: list[Run] = []
    for link, spans in groupby(line, attrgetter("link")):
        address = address_of(link) if link else ""
        for text, role in joined(list(spans)):
            for at, part in enumerate(_RARE.split(text)):
                if at % 2:
                    runs.append((part, role, address, cells(part)))
                elif part:
                    runs.append((part, role, address) if address else (part, role))
    return runs


def at_widths(
    draw: Callable[[int], Iterable[Line]],
    address_of: Addresses = _nowhere,
    widths: Iterable[int] = WIDTHS,
) -> Data:
    """A drawing, by the number of columns that it was made for."""
    return {str(width): [runs_of(line, address_of) for line in draw(width)] for width in widths}
