"""The ways in which loading, inferring, patching and evaluating say no."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


class InputError(Exception):
    """The user's file or option is at fault. The message is one line that names the cause."""


class FactError(Exception):
    """Facts contradict each other, or an op cannot take such inputs."""


class Undetermined(Exception):
    """Something that is needed here, such as a rank or a value, is only known at run time."""


class PatchError(Exception):
    """A patch would leave the graph invalid, so it was not applied."""


class EvaluationError(Exception):
    """The model rejects these inputs."""


class Unsupported(EvaluationError):
    """There is no kernel for an op, so nothing is known about the inputs."""


class TooLarge(EvaluationError):
    """Evaluating would pass a limit on memory or loop trips."""


CONFLICTS = (FactError, ArithmeticError, LookupError, TypeError, ValueError)
"""How inference refuses a node: with a FactError, or by tripping over an absurd attribute."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest right one."""
    return InputError(f"unknown {kind} {name!r}; {_hint(name, tuple(sorted(known)))}")


@lru_cache  # a mistyped op is refused in each opset, for each instance of its pattern
def _hint(name: str, choices: tuple[str, ...]) -> str:
    longer = [each for each in choices if len(name) > 2 and each.startswith(name)]
    if nearest := get_close_matches(name, choices, n=1) or longer:
        return f"did you mean {nearest[0]!r}?"
    if choices:
        return "choose from " + ", ".join(choices[:12]) + (", …" if len(choices) > 12 else "")
    return "there are none"
