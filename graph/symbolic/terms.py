"""The sympy terms behind symbolic integers, and how they print.

sympy's own Min, Max and floor reason about their arguments each time that they are built, which
costs milliseconds. These inert functions leave the reasoning to `proofs`, which is cached.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import sympy
from sympy.printing.str import StrPrinter

# sympy's annotations do not survive strict checking, so its objects stay untyped in this package.
Term: TypeAlias = Any
cas: Any = sympy

Min: Term = cas.Function("Min")
Max: Term = cas.Function("Max")
FloorDiv: Term = cas.Function("FloorDiv")
IfEqual: Term = cas.Function("IfEqual")  # IfEqual(a, b, then, otherwise)


class _Printer(StrPrinter):
    def __init__(self, spell: Callable[[Term], str], choice: str) -> None:
        super().__init__()
        self._spell, self._choice = spell, choice

    def _print_Symbol(self, expr: Term) -> str:
        return self._spell(expr)

    def _print_Function(self, expr: Term) -> str:
        args: list[Term] = list(expr.args)
        parts: list[str] = [self.doprint(arg) for arg in args]
        if expr.func is FloorDiv:
            top = f"({parts[0]})" if args[0].is_Add else parts[0]
            return f"floor({top}/{parts[1] if args[1].is_Atom else f'({parts[1]})'})"
        if expr.func is IfEqual:
            return self._choice.format(*parts)
        return f"{expr.func.__name__}({', '.join(parts)})"


def show(term: Term, spell: Callable[[Term], str], for_sympy: bool = True) -> str:
    """The term as sympy or a person reads it, with each symbol written by `spell`."""
    piecewise = "Piecewise(({2}, Eq({0}, {1})), ({3}, True))"
    return _Printer(spell, piecewise if for_sympy else "({2} if {0}=={1} else {3})").doprint(term)
