"""Counts and lists for the sentences that explain steps."""

import math
from collections.abc import Sequence

_MAX_LISTED = 4
_LEAST_SHARE = 1e-6  # below it, the zeros of a percentage are hard to count


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def listed(words: Sequence[str]) -> str:
    """`a, b and c`, or `a, b, c and 17 more`."""
    if len(words) > _MAX_LISTED:
        words = [*words[: _MAX_LISTED - 1], f"{len(words) - _MAX_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """With two digits that count, such as `49%` or `0.0031%`."""
    if share == math.inf:
        return "∞"
    if share >= 1 or 0 < share < _LEAST_SHARE:
        return f"{share:.0%}" if 1 <= share < 100 else f"{share:.1e}"
    return f"{float(f'{100 * share:.2g}'):g}%"
