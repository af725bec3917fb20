"""Proving that a rewrite preserves its results, for every input and every size."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...graph import Builder, Undetermined, Wire
from ...graph.dtypes import is_float
from ...graph.errors import CONFLICTS
from ...graph.evaluator import schedule
from ...graph.numbering import Numbering
from ...graph.rewrite import Rewrite
from .counterexample import Counterexample, find_counterexample
from .question import Assumptions, Question
from .signature import signature
from .sizes import may_hold, nearest_sizes
from .values import Strength

_OBSTACLES = (Undetermined, RecursionError, *CONFLICTS)
_NOTHING = Assumptions()
_MOST_REMEMBERED = 4096

_proofs: dict[Hashable, Strength | None] = {}

__all__ = [
    "Assumptions",
    "Counterexample",
    "Strength",
    "is_same_computation",
    "may_hold",
    "nearest_sizes",
    "never_negative",
    "outcomes",
    "prove",
    "refute",
]


def is_same_computation(rewrite: Rewrite) -> bool:
    """Whether both sides apply equal ops to the same taps. That needs no facts and no solver."""
    numbers = Numbering(rewrite.taps)
    for wire in rewrite.taps:
        if wire.fact.value is not None:
            numbers.alias(wire, Builder().const(wire.fact.value))
    return all(numbers[old] == numbers[new] for old, new in rewrite.pairs)


def prove(rewrite: Rewrite, known: Assumptions = _NOTHING) -> Strength | None:
    """The strongest proof that can be found. None says nothing about whether the sides differ."""
    if (key := signature(rewrite, known)) is None:
        return _strongest(rewrite, known)
    if key not in _proofs:
        if len(_proofs) >= _MOST_REMEMBERED:
            _proofs.clear()
        _proofs[key] = _strongest(rewrite, known)
    return _proofs[key]


def _strongest(rewrite: Rewrite, known: Assumptions) -> Strength | None:
    wires = (*rewrite.taps, *(wire for node in rewrite.nodes for wire in node.outputs))
    floats = any(wire.fact.known_dtype is not None and is_float(wire.fact.dtype) for wire in wires)
    strengths = list(Strength) if floats else [Strength.BITS]
    if known.finite:  # only real numbers can be said to be ordinary
        strengths = [Strength.REALS]
    with suppress(*_OBSTACLES):
        for strength in strengths:
            if Question(rewrite, strength, known).cannot_differ():
                return strength
    return None


def refute(rewrite: Rewrite, known: Assumptions = _NOTHING) -> Counterexample | None:
    """Sizes and values on which the sides might differ."""
    with suppress(*_OBSTACLES):
        return find_counterexample(rewrite, known)
    return None


def never_negative(rewrite: Rewrite, wire: Wire, known: Assumptions) -> bool:
    """Whether that follows for a wire of the rewrite from the nodes above it."""
    return bool(prove(_compared(rewrite, wire, Builder().unary("abs", wire)), known))


def _compared(rewrite: Rewrite, old: Wire, new: Wire) -> Rewrite:
    before, after = (tuple(schedule([wire], set(rewrite.taps))) for wire in (old, new))
    return replace(rewrite, old=before, new=after, pairs=((old, new),), derivations={})


def outcomes(rewrite: Rewrite, condition: Wire, known: Assumptions) -> Iterator[Counterexample]:
    """Sizes and values that might make a boolean wire of the rewrite true, and ones for false."""
    builder = Builder()
    for kind, constant in (("and", False), ("or", True)):
        fixed = builder.binary(kind, condition, builder.const(np.array(constant)))
        question = _compared(rewrite, condition, fixed)
        yield from filter(None, [refute(question, replace(known, regions={}))])
