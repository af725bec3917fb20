"""ONNX's `test_data_set_N` folders, with one `input_K.pb` for each input."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from ...errors import InputError
from ...graph import Graph
from .header import OnnxHeader
from .tensors import TensorReader


def read_test_data(folder: Path, graph: Graph, names: Sequence[str]) -> list[dict[str, Any]]:
    """`folder` is one set, or holds several. `names` are the inputs that K counts."""
    sets = _numbered(folder, r"test_data_set_(\d+)").values() or [folder]
    declared = graph.header.model.graph.input if isinstance(graph.header, OnnxHeader) else ()
    kinds = {value.name: value.type.WhichOneof("value") for value in declared}
    bundles: list[dict[str, Any]] = []
    for each in sets:
        files = _numbered(each, r"input_(\d+)\.pb")
        if not files:
            raise InputError(f"there is no input_0.pb in the folder {each.name!r}")
        bundle: dict[str, Any] = {}
        for position, file in files.items():
            try:
                if position >= len(names):
                    raise InputError(f"the model has only {len(names)} inputs")
                name, value = _read_value(file, kinds.get(names[position]))
            except (DecodeError, InputError, TypeError, ValueError) as error:
                raise InputError(f"{file.relative_to(folder)}: {error}") from None
            bundle[name if name in names else names[position]] = value
        bundles.append(bundle)
    return bundles


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    matches = ((re.fullmatch(pattern, path.name.lower()), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def _read_value(file: Path, kind: str | None) -> tuple[str, Any]:
    if not file.is_file():
        raise InputError("it is not a regular file")
    data = file.read_bytes()
    if kind == "sequence_type":
        sequence = onnx.SequenceProto.FromString(data)
        return sequence.name, numpy_helper.to_list(sequence)
    if kind == "optional_type":
        optional = onnx.OptionalProto.FromString(data)
        return optional.name, numpy_helper.to_optional(optional)
    tensor = onnx.TensorProto.FromString(data)
    return tensor.name, TensorReader(file).dense(tensor)
