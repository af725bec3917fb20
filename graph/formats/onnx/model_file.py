"""An ONNX file as it came, kept beside its graph: reading sorts, renames and forgets."""

from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx import numpy_helper

from ...dtypes import Array
from ...errors import InputError
from ...validity import Defect, ModelFile
from ..atomic import whole_file
from .external_data import take_in
from .functions import FunctionId, function_id
from .header import copy_fields
from .tensors import TensorReader
from .validity import defects_of
from .wire_format import LARGE, MAX_INLINE_BYTES


class OnnxFile:
    """It shares the large weights with the graph, and marks them as external in its own copy."""

    def __init__(
        self, model: onnx.ModelProto, weights: Mapping[str, Array], tensors: TensorReader
    ) -> None:
        self._model = onnx.ModelProto()
        self._weights: dict[int, Array] = {}
        self._tensors = tensors
        self._defects: dict[frozenset[FunctionId], list[Defect]] = {}
        copy_fields(model, self._model, ("graph",))
        copy_fields(model.graph, self._model.graph, ("initializer",))
        kept = self._model.graph.initializer
        for index, tensor in enumerate(model.graph.initializer):
            if (array := weights[tensor.name]).nbytes < LARGE:
                kept.append(tensor)
            else:
                self._weights[index] = array
                stub = kept.add(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
                stub.data_location = tensor.EXTERNAL

    def defects(self, original: ModelFile | None = None) -> list[Defect]:
        functions = original._model.functions if isinstance(original, OnnxFile) else ()
        former = frozenset(map(function_id, functions))
        if former not in self._defects:
            self._defects[former] = defects_of(self._model, former)
        return self._defects[former]

    def store(self, path: Path) -> None:
        if sum(array.nbytes for array in self._weights.values()) > MAX_INLINE_BYTES:
            raise InputError(f"cannot write {path}: the model is too large for one file")
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for index, array in self._weights.items():
            tensor = model.graph.initializer[index]
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        take_in(model, self._tensors)
        with whole_file(path) as file:
            file.write(model.SerializeToString())
