"""Passes that users bring: in a file, or from an installed package."""

import runpy
import sys
import traceback
from collections.abc import Iterable
from importlib.metadata import entry_points
from inspect import isfunction, ismodule
from pathlib import Path
from typing import Any

from ..graph import InputError
from ..graph.formats import op_functions
from .driver import RULE_FAILURES, Pass, describe_failure
from .pipeline import BUILT_IN, DEFAULT
from .rule import PATIENCE, Rule
from .watchdog import time_limit

ENTRY_POINTS = "patchstep.passes"


def read_pass_file(path: Path) -> list[Pass]:
    """Run the file. Its passes are those that it defines, or else one with all of its rules.

    A file with neither must register a kernel or an expansion.
    """
    if not path.is_file():
        raise InputError(f"{path}: there is no such pass file")
    sys.path.append(str(path.resolve().parent))  # as for a script, it may import its neighbours
    name, registered = f"pass_file_{path.stem}", op_functions()
    try:
        with time_limit(12 * PATIENCE):  # room for heavy imports
            defined = runpy.run_path(str(path), run_name=name)
    except RULE_FAILURES as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = "".join(
            [f":{frame.lineno}" for frame in frames if frame.filename == str(path)][-1:]
        )
        raise InputError(f"{path}{place}: {describe_failure(error)}") from error
    values: list[Any] = list(defined.values())
    imported = (DEFAULT, *BUILT_IN.values())
    passes = [each for each in values if isinstance(each, Pass) and each not in imported]
    rules = [each for each in values if isinstance(each, Rule) and not each.built_in]
    if not (passes or rules or op_functions() != registered or _imports_ops(values, name)):
        raise InputError(
            f"{path} defines nothing to run; expected a function with @rule(...), @kernel(...) or "
            "@expansion(...), or a Pass(name, summary, rules), at its top level"
        )
    if passes or not rules:
        return passes
    summary = (defined["__doc__"] or f"The rules of {path.name}.").strip().partition("\n")[0]
    return [Pass(path.stem, summary, list(dict.fromkeys(rules)))]


def _imports_ops(values: Iterable[object], own_name: str) -> bool:
    """A module registers its ops only once, so a file that imports it later changes no table."""
    packages = set(map(_package_of, op_functions())) - {"", "patchstep", own_name}
    return any(_package_of(value) in packages for value in values)


def _package_of(value: object) -> str:
    module = value.__name__ if ismodule(value) else value.__module__ if isfunction(value) else ""
    return module.partition(".")[0]


def installed_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINTS).names)


def installed_pass(name: str) -> Pass:
    """The entry point names a Pass, or a single rule."""
    try:
        found = entry_points(group=ENTRY_POINTS)[name].load()
    except RULE_FAILURES as error:
        raise InputError(f"the pass {name!r} does not load: {describe_failure(error)}") from error
    if isinstance(found, Rule):
        return Pass(name, found.summary, [found])
    if not isinstance(found, Pass):
        raise InputError(f"the entry point {name!r} is neither a Pass nor a rule")
    return found
