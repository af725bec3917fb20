"""From a path to a ModelProto, or to a message that says what the file is instead."""

import mmap
import re
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx.serialization import registry

from ...dtypes import Array
from ...errors import InputError
from .wire_format import ByteRange, without_weights

_FIRST_TAG = b"\x08"  # that of ir_version, with which every binary model begins
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model itself with `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint, and not an ONNX model",
    b"<!doctype html": "a web page, and not an ONNX model",
    b"<html": "a web page, and not an ONNX model",
}


def form_of(path: Path) -> str:
    """`protobuf`, `onnxtxt`, `textproto` or `json`, by the suffix, as `onnx.load` decides."""
    return registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def parse_file(path: Path) -> tuple[onnx.ModelProto, dict[int, Array]]:
    """The model, and by position the bytes of those initializers that were left out of it."""
    if not path.is_file():
        raise InputError("it is not a regular file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        start = file.read(64)
        if not start:
            raise InputError("the file is empty")
        for signature, description in _IMPOSTORS.items():
            if start.lstrip().lower().startswith(signature.lower()):
                raise InputError(f"it is {description}")
        form = form_of(path)  # `.json` and the like are names that binary models also have
        if form == "onnxtxt" or (form != "protobuf" and not start.startswith(_FIRST_TAG)):
            return _parse_text(path, form), {}
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model, spans = _parse_binary(data)
    # Read, not mapped: their offsets are unaligned, and people overwrite a model while it is open.
    return model, {
        index: np.fromfile(path, np.uint8, span.end - span.start, offset=span.start)
        for index, span in enumerate(spans)
        if span
    }


def _parse_binary(data: mmap.mmap) -> tuple[onnx.ModelProto, list[ByteRange | None]]:
    try:
        skeleton, spans = without_weights(data)
        return onnx.ModelProto.FromString(skeleton), spans
    except DecodeError as error:
        if data[:1] == _FIRST_TAG:
            raise InputError(f"the model is cut short or damaged: {error}") from None
        raise InputError("it is not an ONNX model (one in text must be named .onnxtxt)") from None


def _parse_text(path: Path, form: str) -> onnx.ModelProto:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if form == "onnxtxt":
            return onnx.parser.parse_model(text)
        return onnx.load_model_from_string(text, form)
    except (json_format.ParseError, text_format.ParseError) as error:
        raise InputError(f"it is not an ONNX model in {form}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"it is not UTF-8 text, at byte {error.start}") from None
    except (onnx.parser.ParseError, DecodeError, IndexError, RuntimeError, ValueError) as error:
        report = error.args[0]
        report = report.decode(errors="replace") if isinstance(report, bytes) else str(report)
        position = re.search(r"line: (\d+) column: (\d+)", report)
        place = f" at line {position[1]}, column {position[2]}" if position else ""
        cause = report.strip().rpartition("\n")[2][:200]
        raise InputError(f"syntax error{place}: {cause}") from None
