"""Rewrites for the prover, and the values of its terms on concrete inputs."""

import itertools
import math
import sys
from fractions import Fraction

import numpy as np
from scipy.special import logsumexp

from patchstep.graph import Wire
from patchstep.graph.ops.scalars import BINARY, LOG_SOFTMAX, SOFTMAX, UNARY
from patchstep.graph.rewrite import Site
from patchstep.passes.prove.terms import REAL

from .checking import replacing_all
from .text import model

_SCALARS = UNARY | BINARY | {each.name: each for each in (SOFTMAX, LOG_SOFTMAX)}
_FOLDS = {
    "sum": sum,
    "prod": math.prod,
    "mean": np.mean,
    "min": lambda terms: min(terms, default=math.inf),
    "max": lambda terms: max(terms, default=-math.inf),
    "logsumexp": logsumexp,
    "tuple": list,
}
_HEADS = {
    "+": lambda x: x,
    "<=": lambda x, y: x <= y,
    "=": lambda x, y: x == y,
    "not": lambda x: not x,
    "and": lambda *parts: all(parts),
    "indicator": float,
    "div": lambda x, y: (x - x % abs(y)) // y if y else 0,
    "to_real": float,
    "to_int": math.floor,
}


def rewrite_of(inputs, old, new, constants="", opset=21):
    """Both sides give `y`."""
    before, after = (
        model(f"g ({inputs}) => (y) <{constants}> {{ {side} }}", opset) for side in (old, new)
    )
    return Site(before, replacing_all(before, after)).rewrite


class Opaque(Exception):
    """The term calls a function of which the prover knows nothing."""


class TermValues:
    """What terms mean, given arrays for the wires that they read, and sizes by name."""

    def __init__(self, terms, arrays, sizes):
        self._terms, self._arrays = terms, arrays
        self._sizes = sizes
        self._inverse = terms.call("inverse", REAL, terms.number(0, REAL)).data

    def at(self, term, places):
        """`places` has values for the unknown positions."""
        if any(each.name not in self._sizes for each in self._terms.symbols):
            raise Opaque
        sizes = {size: self._sizes[each.name] for each, size in self._terms.symbols.items()}
        return self._value(term, sizes | places)

    def _value(self, term, known):
        if term not in known:
            known[term] = self._computed(term, known)
        return known[term]

    def _computed(self, term, known):
        if term.head in ("number", "call") and (value := self._terms.value_of(term)) is not None:
            return value
        if term.head == "number":
            return float(term.data)
        if term.head == "fold":
            return self._fold(term, known)
        if term.head == "ite":
            return self._value(term.args[1 if self._value(term.args[0], known) else 2], known)
        if term.head == "sum":
            total = sum(self._product(*part, known) for part in term.data)
            if term.sort == REAL and abs(total) > sys.float_info.max:
                return math.inf if total > 0 else -math.inf
            return float(total) if term.sort == REAL else total
        args = [self._value(arg, known) for arg in term.args]
        return self._call(term, args) if term.head == "call" else _HEADS[term.head](*args)

    def _product(self, monomial, factor, known):
        """What an indicator rules out may lie outside its tensor."""
        if not all(self._value(x, known) for x in monomial if x.head == "indicator"):
            return 0
        values = (self._value(atom, known) for atom in monomial)
        exact = (Fraction(x) if isinstance(x, float) and math.isfinite(x) else x for x in values)
        return math.prod(exact, start=factor)

    def _fold(self, term, known):
        (kind, _), variables = term.data
        outer = {each: value for each, value in known.items() if each.free.isdisjoint(variables)}
        lengths = [self._value(self._terms.lengths[each], known) for each in variables]
        places = itertools.product(*map(range, lengths))
        scopes = (outer | dict(zip(variables, place, strict=True)) for place in places)
        present, inner = term.args
        return _FOLDS[kind]([self._value(inner, x) for x in scopes if self._value(present, x)])

    def _call(self, term, args):
        if term.data == self._inverse:
            return 1 / np.float64(args[0])
        match self._terms.functions[term.data]:
            case Wire() as wire:
                return _element(self._arrays[wire], args)
            case (("arg", kind, last), _):
                row = args[0][::-1] if last else args[0]
                place = row.index(_FOLDS[kind](row))
                return len(row) - 1 - place if last else place
            case (("cast", _), _):
                return float(args[0]) if term.sort != "Int" else int(args[0])
            case (str(name), _) if name in _SCALARS:
                return _SCALARS[name].compute(*map(np.asarray, args)).item()
            case weights if hasattr(weights, "array"):
                return _element(weights.array, args)
        raise Opaque


def _element(array, at):
    """NaN outside the array, so that a read there shows if it is used."""
    inside = all(0 <= place < length for place, length in zip(at, array.shape, strict=True))
    return array[tuple(at)].item() if inside else math.nan
