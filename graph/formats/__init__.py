"""Reading models from files."""

from __future__ import annotations

import gc
import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..export import Export
from ..graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto

_NNEF_SUFFIXES = (".nnef", ".tar", ".tgz", ".gz")


def is_nnef(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _NNEF_SUFFIXES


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
    if isinstance(model, str | os.PathLike):
        model = path = Path(model)
        if is_nnef(path):
            from .nnef import read_nnef

            return read_nnef(path)
    from .onnx.read import read_onnx

    return read_onnx(model, lenient)


def export(graph: Graph, path: Path | None = None) -> Export:
    """The writer of the format that the path names."""
    if path and is_nnef(path):
        raise InputError(f"cannot write {path}: that name means NNEF, and only ONNX is written")
    from .onnx.write import OnnxExport

    return OnnxExport(graph)
