"""From the names, rules and passes that a user gives to the passes that run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..graph.errors import unknown_name
from .collapse import PUSH_SPLIT_DOWN
from .driver import Pass
from .expand import EXPAND
from .fold import FOLD_CONSTANTS
from .pipeline import BUILT_IN, DEFAULT
from .rule import Rule
from .user_passes import installed_names, installed_pass, read_pass_file
from .write import WRITE

Wanted = str | Pass | Rule


def select(wanted: Sequence[Wanted] | None, own: Sequence[Pass] = ()) -> list[Pass]:
    """Those of the user's `own` passes that are given no place, then the wanted ones in order.

    With neither, it is the default pipeline. A pass that knows only core ops brings `expand`.
    """
    chosen = [as_pass(each, own) for each in wanted or ()]
    places = [place for place, each in enumerate(chosen) if _for_core_ops(each)]
    if places and EXPAND not in chosen and DEFAULT not in chosen:
        chosen.insert(places[0], EXPAND)
    first = [step for each in own if each not in chosen for step in alone(each)]
    return [DEFAULT] if wanted is None and not own else first + chosen


def as_pass(wanted: Wanted, own: Sequence[Pass] = ()) -> Pass:
    if isinstance(wanted, Rule):
        return Pass(wanted.name, wanted.summary, [wanted])
    if isinstance(wanted, Pass):
        return wanted
    known = {each.name: each for each in (DEFAULT, *BUILT_IN.values(), WRITE, *own)}
    for name, each in known.items():
        if name.replace("_", "-") == wanted.replace("_", "-"):
            return each
    if wanted in installed_names():
        return installed_pass(wanted)
    raise unknown_name("pass", wanted, [*known, *installed_names()])


def given_passes(given: Iterable[Wanted | Path]) -> list[Pass]:
    """What a test names: rules, passes, their names, or paths of pass files."""
    groups = (read_pass_file(x) if isinstance(x, Path) else [as_pass(x)] for x in given)
    return [each for group in groups for each in group]


def alone(each: Pass) -> list[Pass]:
    """The pass, with `expand` ahead of any rule for core ops, which a loaded graph lacks."""
    for_core = [wants for rule in each.rules for wants in rule.wants_core_ops]
    if not any(for_core) or each is EXPAND:
        return [each]
    return [EXPAND, each] if all(for_core) else [each, EXPAND, each]


def _for_core_ops(each: Pass) -> bool:
    if each in BUILT_IN.values():
        return each not in (FOLD_CONSTANTS, PUSH_SPLIT_DOWN)
    return alone(each)[0] is EXPAND


def members(passes: Iterable[Pass]) -> list[Pass]:
    """Each pass once, with the default pipeline spelled out."""
    spelled = (BUILT_IN.values() if each is DEFAULT else [each] for each in passes)
    return list(dict.fromkeys(each for group in spelled for each in group))


def check_skips(names: Iterable[str], passes: Iterable[Pass]) -> None:
    known: set[str] = set()
    for each in members(passes):
        known.update([each.name, *(rule.name for rule in each.rules)])
    if unknown := set(names) - known:
        raise unknown_name("rule or pass", min(unknown), known)
