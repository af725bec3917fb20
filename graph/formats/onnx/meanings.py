"""What each input and attribute is to its op.

A schema has types, but says only in names and prose that one list holds axes and another a shape.
ONNX names alike things alike, so a few expressions over `Op.formal` cover all of its ops.
"""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from onnx import AttributeProto, defs

from ...forms import Formal, Meaning
from . import schemas
from .tensors import dtype_of

T = TypeVar("T")

_CONV = "(Conv|ConvInteger|QLinearConv)"
_MEANINGS = {
    r".*\.(seed|num_outputs|output_shape|block_size|precision|training_mode)": Meaning.OMITTED,
    r".*\.(activation_\w+|activations|\w*num_heads|softmax_precision)": Meaning.OMITTED,
    r".*\.(clip|saturate|round_mode|exclude_outside)": Meaning.OMITTED,
    r"(RNN|GRU|LSTM)\.layout|ReverseSequence\.\w+_axis|Resize\.antialias": Meaning.OMITTED,
    r"(Col2Im|DeformConv)\.(pads|strides|dilations|\w*group|kernel_shape)": Meaning.OMITTED,
    r"Attention\.(past|nonpad)_\w+|RotaryEmbedding\.\w+_dim": Meaning.OMITTED,
    r".*\.(epsilon|momentum|ratio|\w+_threshold|spatial_scale)|LRN\.(alpha|b\w+)": Meaning.FRACTION,
    r"Attention\.(scale|softcap)": Meaning.FRACTION,
    r"ConstantOfShape\.value": Meaning.FILL,
    r"Clip\.m..|Pad\.constant_value|Range\.(start|delta)|Trilu\.k": Meaning.FLOAT,
    r".*\.\w*axis|Shape\.(start|end)": Meaning.AXIS,
    r"Reduce\w+\.axes": Meaning.REDUCED_AXES,
    r"Squeeze\.axes": Meaning.UNIT_AXES,
    r"Unsqueeze\.axes": Meaning.NEW_AXES,
    r".*\.axes": Meaning.AXES,
    r".*\.perm": Meaning.ORDER,
    r"TopK\.[kK]|BitShift\.Y|.*\.(depth|frame_\w+|max_output_\w+)": Meaning.COUNT,
    r"Range\.limit|\w+Window\.size|.*\.(dft_length|num_mel_bins)": Meaning.LENGTH,
    r".*\.split": Meaning.PARTS,
    r"Reshape\.shape": Meaning.NEW_SHAPE,
    r"Expand\.shape|ConstantOfShape\.input": Meaning.SHAPE,
    r".*\.steps": Meaning.STEPS,
    r".*\.starts": Meaning.STARTS,
    r".*\.ends": Meaning.ENDS,
    r"Pad\.pads": Meaning.PADS,
    r".*\.repeats": Meaning.REPEATS,
    r"Resize\.sizes|CenterCropPad\.shape": Meaning.SIZES,
    r".*\.scales": Meaning.ZOOMS,
    r"Resize\.roi": Meaning.REGION,
    r".*\.(group|num_groups)": Meaning.GROUPS,
    r".*\.(kernel|pooled)_shape": Meaning.WINDOW,
    r".*\.strides": Meaning.STRIDES,
    r".*\.dilations": Meaning.DILATIONS,
    r".*\.pads": Meaning.WINDOW_PADS,
    r".*\.output_padding": Meaning.EXTRA_LENGTHS,
    r"Concat\.inputs|Sequence(Construct|Insert)\.(inputs|tensor)": Meaning.JOINED,
    r"(Layer|RMS)Normalization\.([sS]cale|B)": Meaning.TRAILING,
    r"Compress\.condition": Meaning.ALONG,
    r"(Gemm|MatMul|MatMulInteger|QLinearMatMul)\.[bB]|Einsum\.Inputs": Meaning.FACTOR,
    r"Gemm\.C": Meaning.ADDEND,
    _CONV + r"\.[wW]": Meaning.FILTERS,
    r"ConvTranspose\.W": Meaning.TRANSPOSED_FILTERS,
    r"(Batch|Group|Instance)Norm\w+\.(scale|B|bias|\w*mean)|(QLinear)?Conv\w*\.B": Meaning.CHANNELS,
    r".*Loss\.weights?": Meaning.CHANNELS,
    r".*\.(input_)?var": Meaning.VARIANCES,
    r".*\.\w_scale": Meaning.SCALE,
    r".*_zero_point": Meaning.ZERO_POINT,
    r"Gather\.indices": Meaning.INDICES,
    r"(\w+Elements|Scatter)\.indices": Meaning.ELEMENT_INDICES,
    r"\w+ND\.indices": Meaning.ROW_INDICES,
    r".*\.updates": Meaning.UPDATES,
    r".*\.(\w+_indices|position(_ids)?|target|labels|rois)": Meaning.POSITIONS,
    r".*\.sequence_lens": Meaning.SPANS,
    r".*\.hidden_size|AffineGrid\.size|Col2Im\.\w+_shape": Meaning.NAMED_SIZES,
    r".*\.equation": Meaning.EQUATION,
}

_DIMS = {  # where the prose has no formula, or one that leaves out a condition
    r"TopK\.K": "1",
    r"OneHot\.values": "2",
    r".*\.position": "",
    r".*\.hidden_size": "hidden_size",
    r"(LRN|MaxRoiPool|GridSample)\.X": "N, C, H, W",
    r"GridSample\.grid": "N, rows, columns, 2",
    r"DepthToSpace\.input": "N, 4*C, H, W",
    r"SpaceToDepth\.input": "N, C, 2*H, 2*W",
    r"Det\.X": "N, M, M",
    r"AffineGrid\.size": "N, C, H, W",
    r"Col2Im\.input": "N, 2*C, H",
    r"Col2Im\.image_shape": "H, 2",
    r"Col2Im\.block_shape": "1, 2",
    r"DFT\.input": "N, L, 1",
    r"STFT\.signal": "N, 4*L, 1",
    r"STFT\.window": "L",
    r"DeformConv\.W": "M, C, 1, 1",
    r"DeformConv\.B": "M",
    r"LSTM\.P": "num_directions, 3*hidden_size",
    r"DeformConv\.offset": "N, 2, H, W",
    r"DeformConv\.mask": "N, 1, H, W",
    r"Attention\.attn_mask": "q_sequence_length, kv_sequence_length",
    r"Attention\.Q": "batch_size, kv_num_heads, q_sequence_length, head_size",
    r"RotaryEmbedding\.X": "batch_size, heads, sequence_length, 2*half",
    r"RotaryEmbedding\.\w+_cache": "batch_size, sequence_length, half",
    r"ReverseSequence\.input": "steps, batch_size, C",
    r"TensorScatter\.past_cache": "N, L, C",
    r"TensorScatter\.update": "N, 1, C",
    r"TensorScatter\.write_indices": "N",
}
_FORMULA = re.compile(r"shape\W+(?:of |is )?\W*[\[(]([\w\s*,]+)[\])]")

_QUOTED = re.compile(r"""['"`](\w\w+)['"`]|\b([A-Z_]{5,})\b|(\w+) ?\(default\)""")
_VARIABLES = re.compile(r"(x|length)_(resized|original)|output_width.*|round_int|max_seq.*")
_VALUES: dict[str, tuple[Any, ...]] = {  # that the prose does not quote
    r"(RNN|GRU|LSTM)\.direction": ("forward", "reverse", "bidirectional"),
    r"DepthToSpace\.mode": ("DCR", "CRD"),
    r"Upsample\.mode": ("nearest", "linear"),
    r"Resize\.nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    r".*\.sampling_ratio": (0, 1, 2),
    r".*\.blocksize": (2, 1),
    r"LRN\.size": (3, 1),
    r".*\.p": (2, 1),
    r".*\.(batch_dims|new_axis)": (0, 1),
}

_RANKS = {
    r"\w*Conv\w*|\w*Pool|MaxUnpool|InstanceNormalization": range(3, 6),
    r"Gemm|EyeLike": range(2, 3),
    r"(Batch|Group)Normalization|Trilu": range(2, 6),
    r"MeanVarianceNormalization": range(4, 5),
    r"\w*MatMul\w*|\w+ND|Slice|Pad|Resize|Upsample|CenterCropPad|Tile|Squeeze|Transpose": range(
        1, 6
    ),
}
_CHANGES_RANK = re.compile(
    r"Reshape|Flatten|Squeeze|Unsqueeze|Expand|Gather|GatherND|Shape|Size|ConstantOfShape|Range"
    r"|NonZero|OneHot|Einsum|.*Sequence.*"
)
_KINDS: dict[int, Meaning] = {
    AttributeProto.INT: Meaning.INTEGER,
    AttributeProto.FLOAT: Meaning.FLOAT,
    AttributeProto.INTS: Meaning.INTEGERS,
    AttributeProto.FLOATS: Meaning.FLOATS,
}


def _first(table: Mapping[str, T], subject: str) -> T | None:
    return next((x for pattern, x in table.items() if re.fullmatch(pattern, subject)), None)


def _dims(subject: str, description: str) -> tuple[str, ...] | None:
    stated = _FORMULA.search(description)
    formula = _first(_DIMS, subject)
    formula = stated[1] if formula is None and stated else formula
    return None if formula is None else tuple(re.findall(r"[\w*]+", formula))


def input_formal(schema: defs.OpSchema, formal: defs.OpSchema.FormalParameter) -> Formal:
    subject = f"{schema.name}.{formal.name}"
    meaning = _first(_MEANINGS, subject)
    told = meaning in (None, Meaning.POSITIONS, Meaning.SPANS, Meaning.NAMED_SIZES, Meaning.COUNT)
    dims = _dims(subject, formal.description) if told else None
    if meaning is None and dims is not None:
        meaning = Meaning.SHAPED
    elif meaning is None:
        meaning = Meaning.BROADCAST if "broadcast" in (schema.doc or "").lower() else Meaning.DATA
    required = formal.option != defs.OpSchema.FormalParameterOption.Optional
    dtypes = tuple(map(dtype_of, schemas.tensor_types(formal.types)))
    return Formal(formal.name, meaning, required, (), dims, dtypes, formal.type_str)


def attribute_formal(schema: defs.OpSchema, name: str, kind: int, default: Any) -> Formal:
    subject, attribute = f"{schema.name}.{name}", schema.attributes[name]
    meaning, values = _first(_MEANINGS, subject), () if default is None else (default,)
    if listed := _first(_VALUES, subject):
        meaning, values = Meaning.LISTED, listed
    elif meaning is None and kind == AttributeProto.STRING:
        names = {*schema.attributes, *(each.name for each in schema.inputs)}
        words = map("".join, _QUOTED.findall(attribute.description))
        own = (word for word in words if word not in names and not _VARIABLES.fullmatch(word))
        meaning, values = Meaning.LISTED, tuple(dict.fromkeys((*values, *own)))
    elif meaning is None and kind == AttributeProto.INT:
        meaning, values = _integer(name, default, attribute.description)
    meaning = meaning or _KINDS.get(kind, Meaning.OMITTED)
    return Formal(name, meaning, attribute.required, values, _dims(subject, ""))


def _integer(name: str, default: int | None, description: str) -> tuple[Meaning, tuple[int, ...]]:
    """A schema has no types for flags and dtypes. Only its prose tells them."""
    if default is None:
        return Meaning.DTYPE if re.search("data ?type", description, re.I) else Meaning.INTEGER, ()
    if name.endswith("type"):
        return Meaning.LISTED, (default,)
    if default in (0, 1) and not re.match("(the )?number of", description, re.I):
        return Meaning.LISTED, (default, 1 - default)
    return Meaning.INTEGER, (default,)


def first_ranks(op_type: str, first: Formal | None, has_axis: bool) -> range:
    if first and first.dims is not None:
        return range(len(first.dims), len(first.dims) + 1)
    return _first(_RANKS, op_type) or range(has_axis, 6)


def keeps_rank(op_type: str) -> bool:
    """As a rule: a reduction may drop axes, and an operand may broadcast."""
    return not _CHANGES_RANK.fullmatch(op_type)
