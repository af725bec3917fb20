"""Which files are models, and which files a model is made of."""

from pathlib import Path

from . import is_nnef

_MODEL_ENDINGS = (".onnx", ".onnxtxt", ".onnxtext", ".nnef", ".nnef.gz", ".tar", ".tar.gz", ".tgz")


def is_model(path: Path) -> bool:
    """By its name, in either case. External data, as in `1.onnx.data`, is no model."""
    if path.is_dir():
        return (path / "graph.nnef").exists()
    return path.name.lower().endswith(_MODEL_ENDINGS)


def companions_of(model: Path) -> list[Path]:
    """The other files that loading may read: external data, or the members of an NNEF folder."""
    if not is_nnef(model):
        from .onnx.external_data import data_files

        return data_files(model)
    from .nnef.container import MEMBER_SUFFIXES

    if not model.is_dir() and model.suffix.lower() != ".nnef":
        return []
    folder = model if model.is_dir() else model.parent
    return [path for path in folder.rglob("*") if path.name.endswith(MEMBER_SUFFIXES)]
