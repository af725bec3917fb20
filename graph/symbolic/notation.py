"""Predicates as text: for people, and for `sympy.sympify`."""

import builtins
import keyword
import re
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from .expr import Dim, Expr, Role, Symbol, symbol_for
from .input_elements import input_element
from .linear import as_floor, linear
from .predicate import Clause, Predicate, has_coordinates
from .proofs import bounds
from .terms import cas, show

_Spelling = Callable[[Symbol], str]
_COORDINATE = re.compile(r"\bi\d+\b")


class _Comparison(NamedTuple):
    left: str
    sign: str
    right: str


def screen_text(predicate: Predicate) -> str:
    clauses = [_chained(each) for each in _comparisons(predicate, lambda x: x.name)]
    texts = [" and ".join(each) or "everything" for each in clauses]
    if len(clauses) > 1:
        texts = [f"({t})" if len(c) > 1 else t for t, c in zip(texts, clauses, strict=True)]
    return " or ".join(texts) or "nothing"


def sympy_text(predicate: Predicate) -> str:
    def call(function: str, parts: list[str], empty: str) -> str:
        return f"{function}({', '.join(parts)})" if len(parts) > 1 else "".join(parts) or empty

    def relation(left: str, sign: str, right: str) -> str:
        function = {"==": "Eq", "!=": "Ne"}.get(sign)
        return f"{function}({left}, {right})" if function else f"{left} {sign} {right}"

    clauses = _comparisons(predicate, _sympy_name)
    return call("Or", [call("And", [relation(*c) for c in cs], "true") for cs in clauses], "false")


def _sympy_name(x: Symbol) -> str:
    """sympify takes `N`, `S` or `lambda` for something of its own, and parses `past + 1`."""
    if element := input_element(x):
        name = element.input
        function = name if _is_plain(name) else f"Function({name!r})"
        return f"{function}({', '.join(_text(place, _sympy_name) for place in element.at)})"
    if x.role is not Role.COORDINATE and _COORDINATE.fullmatch(x.name):
        return f"Symbol({x.name!r}, integer=True)"  # which differs from the coordinate
    return x.name if _is_plain(x.name) else f"Symbol({x.name!r})"


def _is_plain(name: str) -> bool:
    taken = hasattr(cas, name) or hasattr(builtins, name) or keyword.iskeyword(name)
    return name.isascii() and name.isidentifier() and not taken


def _text(dim: Dim, spell: _Spelling) -> str:
    return str(dim) if isinstance(dim, int) else show(dim.term, lambda x: spell(symbol_for(x)))


def _comparisons(predicate: Predicate, spell: _Spelling) -> list[list[_Comparison]]:
    """`a and x < 0 or a and 0 < x` is `a and x != 0`."""
    found: list[list[_Comparison]] = []
    rest = list(predicate.clauses)
    while rest:
        clause = rest.pop(0)
        for atom, other in product(clause, rest):
            shared = tuple(each for each in clause if each is not atom)
            if {*shared, -2 - atom} == set(other):
                rest.remove(other)
                found.append([*_conjuncts(shared, spell), _equation(atom + 1, "!=", spell)])
                break
        else:
            found.append(_conjuncts(clause, spell))
    return found


def _conjuncts(clause: Clause, spell: _Spelling) -> list[_Comparison]:
    found: list[_Comparison] = []
    for place, atom in enumerate(clause):
        if (zero := _only_value(atom)) is not None:
            found.append(_equation(zero, "==", spell))
        elif -atom not in clause:
            found.append(_inequality(atom, spell))
        elif -atom not in clause[:place]:
            found.append(_equation(atom, "==", spell))
    return found


def _only_value(atom: Expr) -> Dim | None:
    """`1 <= mask[i0]` is `mask[i0] == 1` if it can be no more, as with a boolean."""
    addends = list(linear(atom)[0])
    return atom if len(addends) == 1 and input_element(addends[0]) and not bounds(atom)[1] else None


def _chained(comparisons: list[_Comparison]) -> list[str]:
    """`2 <= i0` and `i0 < 5` are `2 <= i0 < 5`."""
    chains: list[list[str]] = []
    for left, sign, right in comparisons:
        for chain in chains if "<" in sign else ():
            if "<" in chain[1] and chain[-1] == left and _COORDINATE.search(left):
                chain += [sign, right]
                break
            if "<" in chain[1] and chain[0] == right and _COORDINATE.search(right):
                chain[:0] = [left, sign]
                break
        else:
            chains.append([left, sign, right])
    return [" ".join(chain) for chain in chains]


class _Addend(NamedTuple):
    text: str
    coefficient: int
    moving: bool  # it holds a coordinate


def _addends(dim: Dim, spell: _Spelling) -> tuple[list[_Addend], int]:
    """As `linear`, but `i - 3*floor(i/3)` is the one addend `i % 3`."""
    remainders: list[_Addend] = []
    for addend, coefficient in linear(dim)[0].items():
        if (floor := as_floor(addend)) and isinstance(top := floor[0], Expr):
            times = -coefficient // floor[1]
            rest = dim - times * (top % floor[1])
            if coefficient % floor[1] == 0 and len(linear(rest)[0]) < len(linear(dim)[0]) - 1:
                inner = _text(top, spell) if isinstance(top, Symbol) else f"({_text(top, spell)})"
                remainders.append(_Addend(f"{inner} % {floor[1]}", times, has_coordinates(top)))
                dim = rest
    addends, constant = linear(dim)
    plain = [_Addend(_text(x, spell), c, has_coordinates(x)) for x, c in addends.items()]
    return remainders + plain, constant


def _sides(addends: list[_Addend]) -> tuple[list[_Addend], list[_Addend]]:
    """For `left <= right`. Sizes go with the constant, opposite a coordinate that stands alone."""
    on_right = all(each.coefficient > 0 for each in addends if each.moving)
    left: list[_Addend] = []
    right: list[_Addend] = []
    for each in addends:
        by_sign = each.moving or not any(other.moving for other in addends)
        if each.coefficient < 0 if by_sign else on_right:
            left.append(each._replace(coefficient=-each.coefficient))
        else:
            right.append(each)
    return left, right


def _inequality(atom: Expr, spell: _Spelling) -> _Comparison:
    addends, constant = _addends(atom, spell)
    left, right = _sides(addends)
    lone = len(left) == 1 and (" % " in left[0].text or _COORDINATE.fullmatch(left[0].text))
    if lone and not right and constant == 0:  # it cannot be less
        return _Comparison(_sum(left, 0), "==", "0")
    if right and not any(each.moving for each in left) and (not left or right[0].moving):
        return _Comparison(_sum(left, -constant), "<=", _sum(right, 0))
    if constant < 0 or not right:
        return _Comparison(_sum(left, 0), "<", _sum(right, constant + 1))
    return _Comparison(_sum(left, 0), "<=", _sum(right, constant))


def _equation(zero: Dim, sign: str, spell: _Spelling) -> _Comparison:
    addends, constant = _addends(zero, spell)
    if max(addends, key=lambda each: each.moving).coefficient > 0:
        addends, constant = _addends(-zero, spell)
    left, right = _sides(addends)
    return _Comparison(_sum(left, 0), sign, _sum(right, constant))


def _sum(addends: list[_Addend], constant: int) -> str:
    parts: list[tuple[int, str]] = []
    for text, coefficient, _ in sorted(addends, key=lambda each: not each.moving):
        grouped = f"({text})" if " % " in text and coefficient != 1 else text
        parts.append((coefficient, f"{abs(coefficient)}*{grouped}".removeprefix("1*")))
    if constant or not parts:
        parts.append((constant, str(abs(constant))))
    parts.sort(key=lambda part: part[0] < 0)
    text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[3:] if text.startswith(" + ") else "-" + text[3:]
