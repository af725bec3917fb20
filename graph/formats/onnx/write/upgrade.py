"""Writing a file op in another opset than its own, with the meaning that its own gives it.

Most new versions of an op only admit more, or turn an attribute into an input, which the emitter
sees to. The others are adapted here. onnx.version_converter needs whole models with known shapes.
"""

from collections.abc import Sequence
from typing import Any

from ....dtypes import BOOL, FLOAT32, INT64, DType
from ....facts import Fact
from ....node import Wire
from .. import schemas
from ..op import OnnxOp
from .emitter import Emitter, Unwritable, first_opset

_CHANGED_IN = {
    "BatchNormalization": (9, 14),
    "Dropout": (7, 10),
    "GridSample": (20,),
    "GroupNormalization": (21,),
    "Hardmax": (13,),
    "LogSoftmax": (13,),
    "Mod": (28,),
    "Resize": (11, 13),
    "RoiAlign": (16,),
    "Scan": (9,),
    "Softmax": (13,),
}


def fits_as_it_is(op: OnnxOp, opset: int, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> bool:
    """Whether the very same node is valid in that opset, and means the same."""
    version = schemas.since_version(op.domain, op.op_type, opset)
    there = schemas.signature(op.domain, op.op_type, opset)
    if op.signature is None or (there is not None and version == op.version):
        return True
    older, newer = sorted((op.opset, opset))
    if op.domain or any(older < change <= newer for change in _CHANGED_IN.get(op.op_type, ())):
        return False
    if op.bodies:
        return op.version <= opset
    if there != op.signature or older < 7:
        return False
    # An older opset may lack a mode, negative axes (before 11), sequences, or a dtype.
    unusual = any(isinstance(value, str) for value in op.attributes.values())
    if opset < op.opset and (
        opset < 11 or unusual or not all(f.known for f in (*inputs, *outputs))
    ):
        return False
    given = tuple(fact and fact.known_dtype for fact in op.arguments(inputs))
    gives = tuple(fact.known_dtype for fact in outputs)
    return first_opset(op.op_type, opset, given, gives, ()) == opset


def upgrade(
    out: Emitter, op: OnnxOp, values: Sequence[Wire], dtypes: Sequence[DType | None]
) -> Sequence[Wire]:
    """An op is said as the model's newer opset says it."""
    facts = [wire.fact for wire in values]

    def crosses(opset: int) -> bool:
        return op.opset < opset <= out.opset

    op_type = op.op_type
    inputs: list[Wire | None] = op.arguments(values)
    attributes: dict[str, Any] = schemas.defaults("", op_type, op.opset) | op.attributes
    attributes.pop("consumed_inputs", None)
    match op_type:
        case "Softmax" | "LogSoftmax" | "Hardmax" if crosses(13):
            return [_flattened(out, op, values[0], facts[0])]
        case "Upsample" | "Resize" if crosses(10) or crosses(11):
            return [_resize(out, op, values)]
        case "Resize" if crosses(13):  # an empty tensor stood for an input that is left out
            empty = [fact and fact.known_shape == (0,) for fact in op.arguments(facts)]
            inputs[1:] = [None if empty[k] else inputs[k] for k in range(1, len(inputs))]
        case "Scatter" if crosses(11):
            op_type = "ScatterElements"
        case "Split" if crosses(18) and len(inputs) == 1 and "split" not in attributes:
            attributes["num_outputs"] = op.outputs
        case "RoiAlign" if crosses(16):
            attributes["coordinate_transformation_mode"] = "output_half_pixel"
        case "GridSample" if crosses(20):
            attributes["mode"] = attributes["mode"].removeprefix("bi")
        case "Dropout" if crosses(10) and op.outputs == 2 and dtypes[0] is not None:
            y, mask = out.emit_many(op_type, inputs, [dtypes[0], BOOL], attributes)
            return [y, out.cast(mask, dtypes[0])]
        case "BatchNormalization" if op.outputs == 1 and attributes.get("spatial", 1):
            attributes.pop("spatial", None)
            attributes.pop("is_test", None)
        case "BatchNormalization" | "GroupNormalization" | "Scan":
            if any(map(crosses, _CHANGED_IN[op_type])):
                raise Unwritable(f"it has no counterpart in opset {out.opset}")
        case _:
            pass
    return out.emit_many(op_type, inputs, dtypes, attributes)


def _flattened(out: Emitter, op: OnnxOp, x: Wire, fact: Fact) -> Wire:
    """Before opset 13 these ops work across every axis from `axis` on."""
    if op["axis"] == -1 or op["axis"] + 1 == len(fact.known_shape or ()):
        return out.emit(op.op_type, x, axis=-1)
    rows = out.emit(op.op_type, out.emit("Flatten", x, axis=op["axis"]), axis=-1)
    return out.emit("Reshape", rows, out.emit("Shape", x, dtype=INT64), allowzero=1)


def _resize(out: Emitter, op: OnnxOp, inputs: Sequence[Wire]) -> Wire:
    """Before opset 11, `nearest` rounds down on an axis that grows, and up on one that shrinks."""
    x, mode = inputs[0], op["mode"].removeprefix("bi")
    scales = inputs[1] if len(inputs) > 1 else out.constant(op["scales"], FLOAT32)
    if out.opset == 10:
        return out.emit("Resize", x, scales, mode=mode)
    stages = [("floor", scales)]
    if mode == "nearest" and op.op_type == "Resize":
        known, one = scales.fact.value, out.constant(1, FLOAT32)
        if known is not None and (known <= 1).all():
            stages = [("ceil", scales)]
        elif known is None or (known < 1).any():
            shrinking, growing = (out.emit(side, scales, one) for side in ("Min", "Max"))
            stages = [("ceil", shrinking), ("floor", growing)]
    for rounding, factors in stages:
        x = out.emit(
            "Resize",
            x,
            out.constant([], FLOAT32) if out.opset < 13 else None,
            factors,
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode=rounding,
        )
    return x
