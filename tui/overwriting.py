"""Refusing outputs that would destroy what a run reads, or each other."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..graph import InputError
from ..graph.formats import companions_of
from .lesson import lesson_path
from .plan import Plan

Output = tuple[str, Path]  # the option or key that asks for it, and where it goes


def refuse_overwriting(plan: Plan, outputs: Sequence[Output], in_place: str = "") -> None:
    """Raises InputError. The output called `in_place` may replace the model's own file."""
    taken: dict[object, str] = {}
    for option, path in outputs:
        if path.exists() and not path.is_file() and not path.is_dir():
            continue  # a device or a pipe loses nothing
        if (other := taken.setdefault(_identity(path), option)) != option:
            raise InputError(f"{other} and {option} would both write {path}")
    existing = {_identity(path): (option, path) for option, path in outputs if path.is_file()}
    if not existing:
        return
    for role, file in _files_read(plan):
        if found := existing.get(_identity(file)):
            option, path = found
            if (option, role) != (in_place, "the model"):
                raise InputError(f"{option} would overwrite {path}, which is {role}")


def reproducer_outputs(option: str, folder: Path) -> list[Output]:
    from ..passes.repro import FILES

    return [(option, folder), *((option, folder / name) for name in FILES)]


def _identity(path: Path) -> object:
    """Equal for all the names of one file, through symbolic and hard links."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _files_read(plan: Plan) -> Iterator[tuple[str, Path]]:
    yield from _files_of(plan.path, "the model")
    yield "the model's lesson", lesson_path(plan.path)
    yield from files_against(plan)
    for path in plan.inputs:
        for file in path.rglob("*.[pP][bB]") if path.is_dir() else [path]:
            yield "a file of --inputs", file
    named = plan.code_files()
    for path in plan.code_files(imported=True):
        if path not in named:
            yield "a module that your code imports", path
        elif plan.tool and path not in plan.pass_files:
            yield "a file of --with", path
        else:
            yield "a pass file", path


def files_against(plan: Plan) -> Iterator[tuple[str, Path]]:
    if plan.against:
        from ..passes.against.replaying import snapshots_in

        for model in snapshots_in(plan.against) or [plan.against]:
            yield from _files_of(model, "a model of --against")


def _files_of(model: Path, role: str) -> Iterator[tuple[str, Path]]:
    yield role, model
    for file in companions_of(model):
        yield f"part of {role}", file
