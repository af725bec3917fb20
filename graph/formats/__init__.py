"""The formats of model files. Each is a folder here and an entry in `FORMATS`."""

from __future__ import annotations

import gc
import os
import pkgutil
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..export import Export, lowered
from ..forms import OpCatalog
from ..graph import Graph
from ..op import Op
from .registering import REGISTERED

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Format:
    """Its functions are named as `module:function`, and are imported only when they are needed."""

    name: str
    endings: tuple[str, ...]  # of its models' names, in lower case
    reader: str  # (path, lenient) -> Graph
    companions: str  # (path) -> the other files that reading may open
    exporter: str = ""  # (graph) -> Export, if the format is written
    graph_file: str = ""  # which makes a folder a model, if the format has such folders

    def names(self, path: Path) -> bool:
        """Whether the path is plainly one of its models. `1.onnx.data` is none."""
        if path.is_dir():
            return bool(self.graph_file) and (path / self.graph_file).exists()
        return path.name.lower().endswith(self.endings)

    def resembles(self, path: Path) -> bool:
        """Whether its reader is the one to say what is wrong with, say, a folder or any `.gz`."""
        if path.is_dir():
            return bool(self.graph_file)
        return bool(path.suffix) and any(e.endswith(path.suffix.lower()) for e in self.endings)


FORMATS = [
    Format(
        "ONNX",
        (".onnx", ".onnxtxt", ".onnxtext"),
        reader="onnx.read:read_onnx",
        companions="onnx.external_data:data_files",
        exporter="onnx.write:OnnxExport",
    ),
    Format(
        "NNEF",
        (".nnef", ".nnef.gz", ".tar", ".tar.gz", ".tgz"),
        reader="nnef.read:read_nnef",
        companions="nnef.container:member_files",
        graph_file="graph.nnef",
    ),
]
"""The first also takes models in memory, and files of any other name."""


def _function(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"{__name__}.{name}")


def format_of(path: Path | None) -> Format:
    named = [each for each in FORMATS if path and each.names(path)]
    return (named or [each for each in FORMATS if path and each.resembles(path)] or FORMATS)[0]


def is_model(path: Path) -> bool:
    return any(each.names(path) for each in FORMATS)


def companions_of(model: Path) -> list[Path]:
    """The other files that loading may read, such as external data."""
    return _function(format_of(model).companions)(model)


def op_functions() -> list[object]:
    """The function behind each op of every format, users' kernels and expansions among them."""
    for each in FORMATS:
        _function(each.reader)  # importing it registers the format's own
    return list(REGISTERED)


@contextmanager
def _without_collections() -> Generator[None]:
    """Nearly all that loading makes stays alive, so looking for garbage would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def load(model: str | os.PathLike[str] | ModelProto, *, lenient: bool = False) -> Graph:
    """An ONNX model (binary, text or in memory), or an NNEF folder or archive.

    Raises InputError. With `lenient`, an ONNX node whose facts conflict gets unknown facts
    instead, so that a faulty optimizer's result can be examined.
    """
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    return _function(format_of(path).reader)(path or model, lenient)


def exporter(path: Path | None = None) -> Callable[[Graph], Export]:
    """That of the format which the path names."""
    if not (named := format_of(path)).exporter:
        written = " or ".join(each.name for each in FORMATS if each.exporter)
        raise InputError(
            f"cannot write {path}: that name means {named.name}, and only {written} is written"
        )
    return _function(named.exporter)


@cache
def op_maker() -> Callable[..., tuple[Op, list[Any]]]:
    """What makes the file ops that rules name. They are ONNX's, whatever the model's format."""
    return _function("onnx.making:make_op")


@cache
def op_catalog() -> OpCatalog:
    """The forms of the file ops that patterns name."""
    return _function("onnx.catalog:OnnxCatalog")()


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write the graph with no check, in the format that the path names. Raises InputError."""
    lowered(graph, exporter(Path(path))).store(Path(path))
