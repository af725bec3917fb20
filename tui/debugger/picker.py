"""What there is to open: the samples, and the files that a typed path could mean."""

import os
from pathlib import Path

from ...sample_models import SAMPLES
from ..draw.text import Span
from ..plan import Plan
from .command import MenuItem

_MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".nnef", ".tar", ".tgz", ".gz")


def model_choices(text: str) -> list[MenuItem]:
    width = max(map(len, SAMPLES)) + 2
    samples = [
        MenuItem([Span(sample.name.ljust(width), "accent"), Span(sample.summary)], sample.name)
        for sample in SAMPLES.values()
        if text.lower() in f"{sample.name} {sample.summary}".lower()
    ]
    files = [MenuItem([Span(str(path))], str(path)) for path in _models_at(text)]
    return files + samples if text else samples + files


def next_sample(plan: Plan | None) -> int:
    """Where the lesson that follows the open one stands among the choices."""
    sample = plan.sample if plan else None
    return (list(SAMPLES).index(sample.name) + 1) % len(SAMPLES) if sample else 0


def _models_at(text: str) -> list[Path]:
    try:
        typed = Path(text).expanduser()
        if text and _is_model(typed):
            return [typed]
        folder, start = (typed, "") if typed.is_dir() else (typed.parent, typed.name)
        return sorted(p for p in folder.iterdir() if p.name.startswith(start) and _is_model(p))
    except (OSError, RuntimeError, ValueError):  # a path that is half typed names nothing yet
        return []


def _is_model(path: Path) -> bool:
    named = path.suffix.lower() in _MODEL_SUFFIXES
    return (named and path.is_file()) or os.path.isfile(path / "graph.nnef")
