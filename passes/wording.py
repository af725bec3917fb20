"""Counts and lists for the sentences that explain steps."""

from collections.abc import Sequence

_MAX_LISTED = 4


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def listed(words: Sequence[str]) -> str:
    """`a, b and c`, or `a, b, c and 17 more`."""
    if len(words) > _MAX_LISTED:
        words = [*words[: _MAX_LISTED - 1], f"{len(words) - _MAX_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
