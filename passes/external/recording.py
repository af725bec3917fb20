"""Writing down what a tool does: small model files that share one file of weights."""

import hashlib
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from ...graph.formats.onnx.tensors import mark_external

_WEIGHTS = "weights.bin"
LARGEST_INLINE = 1024
ALIGNMENT = 64


@dataclass(frozen=True)
class Event:
    """A snapshot of the whole model or, if it `replaces` wires, the new nodes of one rewrite."""

    file: str
    pass_name: str
    rule: str = ""
    replaces: Sequence[str] = ()  # one wire for each output of the file
    rules: Mapping[str, str] = field(default_factory=dict[str, str])  # by the wire that each made
    note: str = ""
    final: bool = False  # what the tool returned


class EventWriter:
    def __init__(self, folder: Path, emit: Callable[[Event], None]) -> None:
        self.folder = folder
        self.failure = ""  # why the hooks have been given up
        self._emit = emit
        self._count = 0
        self._offsets: dict[bytes, int] = {}
        self._last_snapshot = b""

    @contextmanager
    def guard(self) -> Generator[None]:
        """Around a hook's own work, whose failure must not change what the tool does."""
        try:
            yield
        except Exception as error:
            self.failure = self.failure or f"{type(error).__name__}: {error}"

    def snapshot(self, model: onnx.ModelProto, pass_name: str, **details: Any) -> None:
        """One that equals the last is left out, unless it is final."""
        data = self._serialized(model)
        if data != self._last_snapshot or details.get("final"):
            self._last_snapshot = data
            self._emit(Event(self._write(data), pass_name, **details))

    def rewrite(
        self, model: onnx.ModelProto, pass_name: str, rule: str, replaces: Sequence[str]
    ) -> None:
        self._last_snapshot = b""
        self._emit(Event(self._write(self._serialized(model)), pass_name, rule, replaces))

    def _write(self, data: bytes) -> str:
        self._count += 1
        name = f"{self._count}.onnx"
        (self.folder / name).write_bytes(data)
        return name

    def _serialized(self, model: onnx.ModelProto) -> bytes:
        graph = onnx.GraphProto(**_fields(model.graph, "initializer"))
        graph.initializer.extend(map(self._stored, model.graph.initializer))
        return onnx.ModelProto(graph=graph, **_fields(model, "graph")).SerializeToString()

    def _stored(self, tensor: onnx.TensorProto) -> onnx.TensorProto:
        raw = tensor.raw_data
        if len(raw) <= LARGEST_INLINE:
            return tensor
        digest = hashlib.sha256(raw).digest()
        if digest not in self._offsets:
            with (self.folder / _WEIGHTS).open("ab") as file:
                self._offsets[digest] = file.tell()
                file.write(raw)
                file.write(bytes(-len(raw) % ALIGNMENT))
        stored = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        mark_external(stored, _WEIGHTS, self._offsets[digest], len(raw))
        return stored


def _fields(message: onnx.ModelProto | onnx.GraphProto, without: str) -> dict[str, Any]:
    return {each.name: value for each, value in message.ListFields() if each.name != without}
