"""ONNX's attributes in words: its schemas give types and switches as plain integers."""

from contextlib import suppress
from typing import Any

from ...dtypes import short_name
from .tensors import dtype_of

TYPES = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type"}
    | {"precision", "softmax_precision"}
)
_SWITCHES = frozenset(
    {"align_corners", "allowzero", "antialias", "ceil_mode", "center_point_box"}
    | {"count_include_pad", "detect_negative", "detect_positive", "exclude_outside", "exclusive"}
    | {"fmod", "input_forget", "interleaved", "inverse", "is_case_sensitive", "is_causal"}
    | {"keepdims", "largest", "linear_before_reset", "new_axis", "noop_with_empty_axes"}
    | {"onesided", "periodic", "reverse", "saturate", "select_last_index", "sorted"}
    | {"training_mode", "transA", "transB", "upper"}
)
WINDOW = ("kernel_shape", "strides", "dilations", "pads")


def meaning(name: str, value: Any) -> Any:
    """A type's name for its code, and a bool for a switch. Any other value stays."""
    if isinstance(value, int) and name in TYPES:
        with suppress(ValueError):
            return short_name(dtype_of(value))
    is_switch = isinstance(value, int) and name in _SWITCHES and value in (0, 1)
    return bool(value) if is_switch else value
