"""Near misses as plain data."""

from typing import NamedTuple

from .records import Fields


class TriedNode(NamedTuple):
    label: str
    detail: str
    name: str
    sources: tuple[int, ...]  # the rows that it reads
    mismatch: str  # empty if it matched


class NearMissRecord(NamedTuple):
    pass_name: str
    rule: str
    reason: str
    nodes: tuple[str, ...]
    example: tuple[TriedNode, ...]  # the partial match at one of them, producers first


class Reasons(NamedTuple):
    """What the rules say of one node, and the partial matches of the user's patterns there."""

    said: Fields
    partial: tuple[NearMissRecord, ...]
