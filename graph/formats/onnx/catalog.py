"""The forms of ONNX's ops, read from their schemas."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, defs

from ...errors import InputError
from ...forms import InputForm, OpForm, SettingForm, SettingKind
from ...graph import Graph
from . import schemas
from .read import read_onnx
from .tensors import dtype_of
from .write.model import to_proto

_COMMONEST = 18
_OLDEST = 9  # before it, ops took few dtypes, and at first did not broadcast

_KINDS: dict[int, SettingKind] = {
    AttributeProto.FLOAT: SettingKind.FLOAT,
    AttributeProto.INTS: SettingKind.INTEGERS,
    AttributeProto.FLOATS: SettingKind.FLOATS,
}


class OnnxCatalog:
    def versions(self, domain: str, op_type: str) -> Sequence[int]:
        every = range(_OLDEST, defs.onnx_opset_version() + 1)
        if domain or op_type not in schemas.op_types(domain):
            return []
        changes = {schemas.since_version("", op_type, k) for k in every if _form("", op_type, k)}
        return [_COMMONEST, *sorted(max(each, _OLDEST) for each in changes)]

    def form(self, domain: str, op_type: str, opset: int) -> OpForm | None:
        return _form(domain, op_type, opset)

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
def _form(domain: str, op_type: str, opset: int) -> OpForm | None:
    found = schemas.schema(domain, op_type, opset)
    form = schemas.signature(domain, op_type, opset)
    if found is None or form is None:
        return None
    inputs = [
        InputForm(each.name, tuple(map(dtype_of, schemas.tensor_types(each.types))), each.type_str)
        for each in found.inputs
    ]
    defaults = schemas.defaults(domain, op_type, opset)
    settings = {
        name: _setting(name, kind, defaults.get(name), found.attributes[name].description)._replace(
            required=name in form.required_attributes
        )
        for name, kind in sorted(form.attributes.items())
    }
    return OpForm(inputs, settings)


def _setting(name: str, kind: int, default: Any, description: str) -> SettingForm:
    """A schema has no types for flags and enumerations. Only its prose tells them."""
    usual = () if default is None else (default,)
    if kind in _KINDS:
        return SettingForm(_KINDS[kind], usual)
    if kind == AttributeProto.STRING:
        quoted = re.findall(r"""['"`](\w+)['"`]|\b([A-Z_]{5,})\b|(\w+) ?\(default\)""", description)
        words = (*usual, *map("".join, quoted))
        return SettingForm(SettingKind.LISTED, tuple(dict.fromkeys(words)))
    if kind != AttributeProto.INT or (usual and name.endswith("type")):
        return SettingForm(SettingKind.LISTED, usual)
    if "axis" in name:
        return SettingForm(SettingKind.AXIS)
    if re.search("data ?type", description, re.IGNORECASE) and not usual:
        return SettingForm(SettingKind.DTYPE)
    if default in (0, 1) and not re.match("(the )?number of", description, re.IGNORECASE):
        return SettingForm(SettingKind.LISTED, (default, 1 - default))
    return SettingForm(SettingKind.INTEGER, usual)
