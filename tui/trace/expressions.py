"""The numpy expressions that a user types. A model's names are only ever looked up."""

import ast
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from io import StringIO

import numpy as np

from ...graph.dtypes import read_only
from ...passes.check.values import Value, is_array, is_sequence


class _Wires:
    def __init__(self, named: Callable[[str], Value]) -> None:
        self._named = named

    def __getitem__(self, name: str) -> Value:
        try:
            return _protected(self._named(name))
        except KeyError:
            raise NameError(f"no wire is named {name!r} at this step") from None

    def __repr__(self) -> str:
        return 'wires["NAME"] is the value of the wire with that name.'


def evaluate_expression(
    text: str,
    before: Callable[[], Value],
    after: Callable[[], Value],
    named: Callable[[str], Value],
) -> Value:
    """Only the wires that it names are computed. Raises ValueError, with one line."""
    scope: dict[str, Value] = {"np": np, "wires": _Wires(named)}
    sides = {"before": before, "after": after}
    try:
        tree = ast.parse(text, mode="eval")
        # A wire may be named `input` or `max`. It hides the builtin, unless that is called.
        called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
        for name in sorted(_names(ast.walk(tree)) - _names(called) - set(scope)):
            with suppress(KeyError):
                scope[name] = _protected(sides[name]() if name in sides else named(name))
        with redirect_stdout(StringIO()) as printed:
            result = eval(compile(tree, "<expression>", "eval"), scope)
    except (Exception, SystemExit) as error:
        builtin = type(error).__module__.partition(".")[0] != "patchstep"
        message = " ".join(str(error).split())
        raise ValueError(f"{type(error).__name__}: {message}" if builtin else message) from None
    if result is None and printed.getvalue():
        return printed.getvalue()
    return np.asarray(result) if np.isscalar(result) and not isinstance(result, str) else result


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _protected(value: Value) -> Value:
    """A copy, since numpy has ways round the flag that makes a view read-only."""
    if is_sequence(value):
        return list(map(_protected, value))
    return read_only(value.copy()) if is_array(value) else value
