"""Optimizers that are loaded once, and then run on many models in the caller's own process."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ...graph.formats.onnx.external_data import whole_model
from .optimizers import Optimizer, as_optimizer, read_optimizer
from .playing import Recording
from .running import recorded_command, recorded_here
from .tools import installed_tool


class LoadedOptimizer(NamedTuple):
    name: str
    run: Callable[[Path, Path, bool], Recording]  # from a model, a folder, and whether to watch
    has_hooks: bool = False
    takes: Callable[[Path], bool] = lambda _: True
    version: str = ""
    source: str = ""  # its Python code, if it is the user's


def loaded_tool(name: str) -> LoadedOptimizer:
    tool = installed_tool(name)
    release = getattr(import_module(name), "__version__", None) or version(name)

    def run(model: Path, folder: Path, watched: bool) -> Recording:
        watch = tool.watch if watched else None
        return recorded_here(name, lambda: tool.run(model, folder), watch, folder)

    return LoadedOptimizer(name, run, tool.watch is not None, tool.takes, release)


def loaded_object(given: Any) -> LoadedOptimizer:
    """Whatever `step_through` takes."""
    source = ""
    with suppress(OSError, TypeError):  # it is an instance, or was typed at a prompt
        source = inspect.getsource(given)
    return _loaded(as_optimizer(given), source)


def loaded_file(file: Path, name: str) -> LoadedOptimizer:
    return _loaded(read_optimizer(file, name), _text([file]))


def _loaded(own: Optimizer, source: str) -> LoadedOptimizer:
    def run(model: Path, folder: Path, watched: bool) -> Recording:
        watch = own.watch if watched else None
        return recorded_here(own.name, lambda: own.run(whole_model(model)), watch, folder)

    return LoadedOptimizer(own.name, run, own.watch is not None, source=source)


def loaded_command(
    name: str, arguments: Callable[[Path, Path], Sequence[str]], files: Sequence[Path]
) -> LoadedOptimizer:
    def run(model: Path, folder: Path, _: bool) -> Recording:
        return recorded_command(name, arguments, model, folder)

    return LoadedOptimizer(name, run, source=_text([x for x in files if x.suffix == ".py"]))


def _text(files: Sequence[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8-sig", errors="replace") for file in files)
