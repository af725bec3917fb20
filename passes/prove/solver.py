"""Asking z3 whether terms can all hold. It is the only module that imports z3.

Questions go as SMT-LIB text, which is many times quicker to make than z3's Python objects, and
which serves as the key under which the layers of a model share one answer.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from .terms import BOOL, INT, OPAQUE, REAL, Monomial, Term, reachable

# Limits in z3's own count of steps, since a clock would make verdicts vary.
_FOR_A_PROOF = 100_000  # one that is found at all is found early
_FOR_A_SOLUTION = 400_000  # about 0.1 s

_LAST_RESORT = 10_000  # milliseconds, since arithmetic on huge fractions counts as a single step

_PATIENCE = 3  # questions about one solution that may use up their resources

Value = bool | int | Fraction


@cache
def _z3() -> Any:
    return import_module("z3")  # slow to import, and the normal form often needs no help


class _Script:
    """Defines each term once."""

    def __init__(self) -> None:
        self.names: dict[Term, str] = {}
        self._declared: set[str] = set()

    def definitions(self, roots: Iterable[Term]) -> str:
        lines: list[str] = []
        for term in reachable(root for root in roots if root not in self.names):
            if term in self.names:
                continue
            name = f"t{len(self.names)}"
            if term.head == "call" and term.data not in self._declared:
                self._declared.add(term.data)
                sorts = " ".join(arg.sort for arg in term.args)
                lines.append(f"(declare-fun {term.data} ({sorts}) {term.sort})")
            if term.head == "fold":
                lines.append(f"(declare-const {name} {term.sort})")
            else:
                lines.append(f"(define-fun {name} () {term.sort} {self._text(term)})")
            self.names[term] = name
        return "".join(lines)

    def assertions(self, terms: Sequence[Term]) -> str:
        return self.definitions(terms) + "".join(f"(assert {self.names[each]})" for each in terms)

    def _text(self, term: Term) -> str:
        if term.head == "number":
            return _numeral(term.data, term.sort)
        if term.head == "sum":
            return f"(+ {' '.join(self._product(x, n, term.sort) for x, n in term.data)})"
        args = " ".join(self.names[arg] for arg in term.args)
        if term.head == "indicator":
            return f"(ite {args} 1.0 0.0)"
        head = term.data if term.head == "call" else term.head
        return f"({head} {args})" if args else head

    def _product(self, monomial: Monomial, factor: int | Fraction, sort: str) -> str:
        """A product of reals is left uninterpreted, which keeps their arithmetic linear."""
        atoms = [self.names[atom] for atom in monomial if atom.head != "indicator"]
        while sort == REAL and len(atoms) > 1:
            atoms[-2:] = [f"(times {atoms[-2]} {atoms[-1]})"]
        text = f"(* {_numeral(factor, sort)} {' '.join(atoms)})"
        for atom in (atom for atom in monomial if atom.head == "indicator"):
            text = f"(ite {self.names[atom.args[0]]} {text} 0.0)"
        return text


def _numeral(value: Value, sort: str) -> str:
    if sort == BOOL:
        return "true" if value else "false"
    top, bottom = abs(value).as_integer_ratio()
    text = str(top) if sort == INT else f"(/ {top}.0 {bottom}.0)"
    return f"(- {text})" if value < 0 else text


def impossible(terms: Sequence[Term]) -> bool:
    """Whether the terms provably never all hold."""
    script = _Script()
    return _unsatisfiable(script.assertions(terms))


@lru_cache(maxsize=4096)
def _unsatisfiable(text: str) -> bool:
    return _check(text, _FOR_A_PROOF) == "unsat"


def _check(text: str, resources: int) -> str:
    return _run(
        f"(reset)(set-option :rlimit {resources})(set-option :timeout {_LAST_RESORT})"
        "(set-option :smt.arith.nl.nra false)"
        f"(declare-sort {OPAQUE} 0)(declare-fun times (Real Real) Real)"
        f"{text}(check-sat-using (then simplify smt))"
    )


def _run(text: str) -> str:
    """What z3 prints. A question that it refuses, as for mixed sorts, stays open."""
    z3 = _z3()
    try:
        return z3.Z3_eval_smtlib2_string(z3.main_ctx().ref(), text).strip()
    except z3.Z3Exception:
        return "unknown"


class Solution:
    """Values for some terms under constraints, which can be tightened one wish at a time."""

    def __init__(self, constraints: Sequence[Term], wanted: Sequence[Term]) -> None:
        self._script, self._wanted = _Script(), list(wanted)
        self._text = self._script.definitions(wanted)
        self._patience = _PATIENCE
        self.values: dict[Term, Value] = {}
        self.exists = self.prefer(*constraints)

    def watch(self, term: Term) -> None:
        """Have the value of one more term."""
        if term not in self.values:
            self._wanted.append(term)
            self._text += self._script.definitions([term])
            self._patience += 1
            self.prefer()

    def prefer(self, *terms: Term) -> bool:
        """Add the terms, unless no solution is then found."""
        self._text += self._script.definitions(terms)
        assertions = self._script.assertions(terms)
        answer = self._patience and _check(self._text + assertions, _FOR_A_SOLUTION)
        if answer != "sat":
            self._patience -= answer == "unknown"
            return False
        self._text += assertions
        names = (self._script.names[term] for term in self._wanted)
        answers = _run("".join(f'(eval {name} :completion true)(echo ";")' for name in names))
        self.values = dict(zip(self._wanted, map(_parsed, answers.split(";")), strict=False))
        return True


def _parsed(text: str) -> Value:
    """Such as `true`, `(- 3)` or `(- (/ 1.0 2.0))`."""
    words = text.replace("(", " ").replace(")", " ").split()
    if words[0] in ("true", "false"):
        return words[0] == "true"
    top, *bottom = (Fraction(word) for word in words if word[0].isdigit())
    value = (top / bottom[0] if bottom else top) * (-1 if "-" in words else 1)
    return int(value) if value.denominator == 1 else value
