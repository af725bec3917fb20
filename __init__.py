"""Patchstep from Python. A name is imported at its first use, so that `--help` is quick."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["Declined", "InputError", "Patch", "Sampling", "Timeline", "rule"]
__all__ += ["assert_preserves", "compare", "evaluate", "load", "optimize", "save", "step_through"]
__all__ += ["assert_rules_hold", "debug", "fuzz"]
__all__ += [
    "ANY",
    "attribute",
    "constant",
    "either",
    "many",
    "number",
    "op",
    "optional",
    "wire",
    "wires",
]

if TYPE_CHECKING:
    from .graph import InputError, Patch, load
    from .graph.patterns import (
        ANY,
        attribute,
        constant,
        either,
        many,
        number,
        op,
        optional,
        wire,
        wires,
    )
    from .passes import Declined, Sampling, Timeline, optimize, rule
    from .passes.api import compare, evaluate, save
    from .passes.external import step_through
    from .tui.from_python import debug
    from .tui.fuzzing import fuzz
    from .tui.rule_reports import assert_rules_hold
    from .tui.testing import assert_preserves
else:

    def __getattr__(name):
        homes = ".graph.patterns", ".passes.api", ".graph", ".passes", ".passes.external"
        homes += ".tui.testing", ".tui.rule_reports", ".tui.from_python", ".tui.fuzzing"
        for home in homes if name in __all__ else ():
            found = getattr(import_module(home, __name__), name, None)
            if not isinstance(found, ModuleType | None):  # such as the folder `passes/fuzz`
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
