"""How many steps are proved, and how strongly."""

from collections import Counter

from ..trace.history import History
from ..trace.records import STRENGTHS, WITHHELD
from .text import count

FAULTS = ("broken", "doubtful")
UNCLEARED = (*FAULTS, "unchecked", "lossy")
_NO_GROUNDS = (*UNCLEARED, WITHHELD.verdict)


def ground_of(verdict: str, proof: str | None) -> str:
    """What clears a step: `bits`, `reals` or `sampled`. If nothing does, its verdict."""
    return str(verdict if verdict in _NO_GROUNDS else proof or "sampled")


def grounds_within(history: History, start: int, end: int) -> Counter[str]:
    """How many of the steps after `start` and up to `end` rest on what."""
    grounds = Counter[str]()
    for verdict, proof, numbers in history.judged_within(start, end):
        grounds[ground_of(verdict, proof)] += len(numbers)
    return grounds


def proofs_text(grounds: Counter[str], room: int, brief: bool = False) -> str:
    """Such as `198 proved, 14 sampled`, with the strengths as fully as `room` allows."""
    kinds = {kind: f"{grounds[kind]:,}" for kind in STRENGTHS if grounds[kind]}
    sampled = [f"{grounds['sampled']:,} sampled"] if grounds["sampled"] else []
    if not kinds:
        return "".join(sampled)
    if len(kinds) == 1:
        (kind,) = kinds
        full, short = f" {STRENGTHS[kind]}", f" ({kind})"
    else:
        full = f" ({', '.join(f'{number} {STRENGTHS[kind]}' for kind, number in kinds.items())})"
        short = f" ({', '.join(f'{kind} {number}' for kind, number in kinds.items())})"
    proved = f"{sum(grounds[kind] for kind in kinds):,} proved"
    texts = [", ".join([proved + how, *sampled]) for how in (full, short, "")[brief:]]
    return next((text for text in texts if len(text) <= room), texts[-1])


def tally_text(grounds: Counter[str], width: int) -> str:
    """Such as `212 steps: 197 proved, 14 sampled, 1 broken`."""
    start = f"{count(grounds.total(), 'step')}: "
    others = ", ".join(f"{grounds[each]:,} {each}" for each in _NO_GROUNDS if grounds[each])
    proofs = proofs_text(grounds, width - len(start) - len(others) - 2)
    return start + ", ".join(filter(None, [proofs, others])) if grounds.total() else ""
