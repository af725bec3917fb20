"""The forms of ONNX's ops, read from their schemas."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx import defs, helper

from ...errors import InputError
from ...forms import Meaning, OpForm
from ...graph import Graph
from ...op import Op
from . import meanings, schemas
from .control import control_class
from .functions import Function
from .op import OnnxOp
from .read import read_onnx
from .write.model import to_proto

_COMMONEST = 18
_OLDEST = 9  # before it, ops took few dtypes, and at first did not broadcast
_NEWEST = 28  # that onnxruntime 1.32 runs
_USUAL = range(13, 22)
_NEGATIVE_AXES = 11
_LOCAL = "local"  # the domain of a model's own functions

# They have bodies, or operands that must suit each other in ways that no meaning tells.
_UNDRAWN = "If|Loop|Scan|Optional.*|ImageDecoder|TfIdf.*|LinearAttention|MaxUnpool|MelWeightMatrix"
_WEIGHTS = {  # by how much optimizers have to say about them
    "Add|Mul|Reshape|Transpose|Slice|Concat|Cast|Gather|MatMul|Conv|Squeeze|Unsqueeze": 24,
    "Sub|Div|Relu|Gemm|Expand|Split|Pad|Where|Shape|Identity|Flatten|Clip|Neg|Softmax": 12,
    "BatchNormalization|MaxPool|AveragePool|Reduce(Sum|Mean|Max)|Pow|Min|Max|Tile|Resize": 8,
    "Sigmoid|Tanh|Abs|Sqrt|Exp|Not|And|Or|Equal|Less|Greater|Dropout|ConvTranspose|Einsum": 5,
    "Reduce.*|Scatter.+|Gather.+|ConstantOfShape|Range|CastLike|LayerNormalization|.*izeLinear": 3,
}


class OnnxCatalog:
    def opsets(self) -> Mapping[int, int]:
        every = range(_OLDEST, min(_NEWEST, defs.onnx_opset_version()) + 1)
        return {_COMMONEST: 12} | {k: 6 if k in _USUAL else 2 for k in every if k != _COMMONEST}

    def op_types(self, opset: int) -> Mapping[str, int]:
        return _op_types(opset)

    def versions(self, domain: str, op_type: str) -> Sequence[int]:
        every = range(_OLDEST, defs.onnx_opset_version() + 1)
        if domain or op_type not in schemas.op_types(domain):
            return []
        found = (k for k in every if schemas.schema("", op_type, k))
        changes = {schemas.since_version("", op_type, k) for k in found}
        return [_COMMONEST, *sorted(max(each, _OLDEST) for each in changes)]

    def form(self, domain: str, op_type: str, opset: int) -> OpForm | None:
        if not schemas.schema(domain, op_type, opset):
            return None
        since = schemas.since_version(domain, op_type, opset)
        return _form(domain, op_type, since, opset >= _NEGATIVE_AXES)

    def host(
        self, op_type: str, opset: int, bodies: Mapping[str, Graph], captures: int, **settings: Any
    ) -> Op:
        blank = settings.pop("blank", ())
        outputs = len(next(iter(bodies.values())).outputs) - (op_type == "Loop")
        kind = control_class("", op_type, opset)
        return kind(op_type, settings, opset, "", blank, outputs, graphs=bodies, captures=captures)

    def call(self, name: str, opset: int, body: Graph) -> Op:
        graph, imports = to_proto(body).graph, [helper.make_opsetid("", opset)]
        inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
        proto = helper.make_function(_LOCAL, name, inputs, outputs, graph.node, imports)
        return Function(proto, {"": opset})(OnnxOp(name, {}, 1, _LOCAL, (), len(outputs)), "")

    def validate(self, graph: Graph) -> None:
        try:
            onnx.checker.check_model(to_proto(graph), full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise InputError(" ".join(str(error).split())) from None

    def text(self, graph: Graph) -> str:
        return onnx.printer.to_text(to_proto(graph))

    def read(self, text: str) -> Graph:
        try:
            graph = read_onnx(onnx.parser.parse_model(text))
        except onnx.parser.ParseError as error:
            raise InputError(f"it cannot be written as text: {error}") from None
        for defect in graph.header.file.defects() if graph.header.file else ():
            raise InputError(defect.sentence)
        return graph


@cache
def _op_types(opset: int) -> dict[str, int]:
    names = sorted(schemas.op_types(""))
    found = (each for name in names if (each := schemas.schema("", name, opset)))
    return {
        each.name: weight
        for each in found
        if each.since_version <= opset and (weight := _weight(each.name, each.since_version))
    }


@cache
def _weight(op_type: str, version: int) -> int:
    """0 for an op that is withdrawn, random, or not about tensors of numbers."""
    found = schemas.schema("", op_type, version)
    assert found
    if found.deprecated or schemas.is_random(op_type) or not found.inputs:
        return 0
    numbers = re.compile(r"tensor\((?!string)")
    formals = (*found.inputs, *found.outputs)
    if not all(any(map(numbers.match, each.types)) for each in formals):
        return 0
    if re.fullmatch(_UNDRAWN, op_type):
        return 0
    return next((k for names, k in _WEIGHTS.items() if re.fullmatch(names, op_type)), 1)


@cache
def _form(domain: str, op_type: str, version: int, counts_back: bool) -> OpForm:
    found = schemas.schema(domain, op_type, version)
    form = schemas.signature(domain, op_type, version)
    assert found and form
    inputs = [meanings.input_formal(found, each) for each in found.inputs]
    defaults = schemas.defaults(domain, op_type, version)
    settings = {
        name: meanings.attribute_formal(found, name, kind, defaults.get(name))
        for name, kind in sorted(form.attributes.items())
    }
    has_axis = any(each.meaning is Meaning.AXIS for each in (*inputs, *settings.values()))
    trains = "momentum" in settings  # then its other outputs are for training
    return OpForm(
        inputs,
        form.inputs[-1] > len(inputs),
        settings,
        defaults,
        range(1, 2) if trains else range(max(form.outputs[0], 1), form.outputs[-1] + 1),
        found.outputs[0].type_str,
        meanings.first_ranks(op_type, inputs[0] if inputs else None, has_axis),
        meanings.keeps_rank(op_type),
        counts_back,
    )
