"""Short names that still tell their owners apart.

Exporters' names differ in the middle: `/encoder/layer.3/attention/self/query/MatMul`. So a name is
cut into its scopes, and those that all the names share go first. Among the q, k and v products of
one layer it becomes `…/query/MatMul`; among the q products of six layers, `…/layer.3/…/MatMul`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from .text import cells, shorten_name

_PART = re.compile(r"[/.]?[^/.]+(?:\.[\d{…}]+(?![^/.]))*|[/.]")  # `layer.0` is one part

_SHORTEST_SCOPE = 8  # one that is shorter costs less in each name than in a row of its own


@lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[str, ...]:
    return tuple(_PART.findall(name))


def shared_scope(names: Sequence[str]) -> str:
    """The innermost scope that holds all the names, if it is worth saying."""
    levels = zip(*(_parts(name)[:-1] for name in names), strict=False)
    scope = "".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels))
    saves = len(scope) >= _SHORTEST_SCOPE and (len(names) > 1 or len(_parts(scope)) > 1)
    return scope if saves else ""


def without_op(name: str, op: str) -> str:
    """What a name adds to its node's op: `self/query` for `self/query/MatMul`.

    Quantizing tools name a node after its wire, as in `x_QuantizeLinear`.
    """
    parts = _parts(name)
    repeats = len(parts) > 1 and parts[-1].lstrip("/.").lower() == op.lower()
    return "".join(parts[:-1]) if repeats else name.removesuffix(f"_{op}") or name


def within(scope: str, name: str) -> str:
    parts, outer = _parts(name), _parts(scope)
    inside = scope and parts[: len(outer)] == outer
    return "".join(parts[len(outer) :]).lstrip("/.") if inside else name


class TellingNames:
    """Shortens the names that are shown together."""

    def __init__(self, names: Iterable[str]) -> None:
        self._owners = Counter(part for name in set(names) for part in set(_parts(name)))

    def __call__(self, name: str, width: int) -> str:
        if cells(name) <= width:
            return name
        parts = _parts(name)
        # The rarest part tells most; of parts that are equally rare, the last.
        order = sorted(range(len(parts)), key=lambda at: (self._owners[parts[at]], -at))
        kept = {order[0]}
        for at in order[1:]:
            if cells(_joined(parts, kept | {at})) <= width:
                kept.add(at)
            elif at != len(parts) - 1:
                break
        text = _joined(parts, kept)
        return text if cells(text) <= width else shorten_name(parts[order[0]].lstrip("/."), width)


def _joined(parts: tuple[str, ...], kept: set[int]) -> str:
    return "".join(
        part if at in kept else "" if at and at - 1 not in kept else "/…" if at else "…"
        for at, part in enumerate(parts)
    )
