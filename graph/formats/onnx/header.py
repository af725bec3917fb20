"""What an ONNX file says besides its nodes, kept for when the graph is written again."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import onnx

from ...graph import Header
from ...validity import ModelFile


@dataclasses.dataclass(frozen=True)
class OnnxHeader(Header):
    """`model` has the metadata, the opsets and the declared inputs and outputs, but no nodes."""

    model: onnx.ModelProto
    data_files: Sequence[Path] = ()  # the external data, which must not be overwritten
    modules: Mapping[str, str] = dataclasses.field(default_factory=dict[str, str])  # by node name
    source: ModelFile | None = None

    @cached_property
    def declarations(self) -> dict[tuple[str, bool], onnx.ValueInfoProto]:
        """By name, and by whether it is an input."""
        graph = self.model.graph
        sides = (graph.input, True), (graph.output, False)
        return {(value.name, is_input): value for values, is_input in sides for value in values}

    def declared_rank(self, input_name: str) -> int | None:
        declared = self.declarations.get((input_name, True))
        if declared is None or not declared.type.tensor_type.HasField("shape"):
            return None
        return len(declared.type.tensor_type.shape.dim)

    def module_of(self, node_name: str) -> str:
        return self.modules.get(node_name, "")

    @property
    def file(self) -> ModelFile | None:
        return self.source

    @staticmethod
    def of_model(
        source: onnx.ModelProto, data_files: Sequence[Path], file: ModelFile
    ) -> OnnxHeader:
        model = onnx.ModelProto()
        copy_fields(source, model, ("graph", "functions", "training_info", "configuration"))
        bulk = ("node", "initializer", "sparse_initializer", "value_info")
        copy_fields(source.graph, model.graph, (*bulk, "quantization_annotation"))
        return OnnxHeader(model, data_files, _modules(source.graph), file)

    @staticmethod
    def of_body(source: onnx.GraphProto, output_names: Iterable[str]) -> OnnxHeader:
        model = onnx.ModelProto(graph=onnx.GraphProto(input=source.input, output=source.output))
        for value, name in zip(model.graph.output, output_names, strict=True):
            value.name = name
        return OnnxHeader(model)


def _modules(graph: onnx.GraphProto) -> dict[str, str]:
    """PyTorch's exporter notes `: Net/encoder: Encoder/encoder.0: Block/add: aten.add`."""
    return {
        node.name: path[-2].partition(":")[0]
        for node in graph.node
        for entry in node.metadata_props
        if entry.key == "namespace" and len(path := str(entry.value).split("/")) > 1
    }


def copy_fields(
    source: onnx.ModelProto | onnx.GraphProto,
    target: onnx.ModelProto | onnx.GraphProto,
    skipped: Sequence[str],
) -> None:
    for field, value in source.ListFields():
        if field.name in skipped or isinstance(value, bytes):  # bytes are text that is damaged
            continue
        if field.message_type:
            getattr(target, field.name).extend(value)
        else:
            setattr(target, field.name, value)
