"""An optional on a wire is its element, or None. onnx.reference wraps it in a list instead."""

from typing import Any

import numpy as np

from ....dtypes import Array
from ....errors import EvaluationError
from ....op import Context
from ..op import OnnxOp, kernel


@kernel("Optional")
def optional(context: Context, op: OnnxOp, element: Any = None) -> Any:
    return element


@kernel("OptionalHasElement")
def has_element(context: Context, op: OnnxOp, element: Any = None) -> Array:
    return np.array(element is not None)


@kernel("OptionalGetElement")
def get_element(context: Context, op: OnnxOp, element: Any) -> Any:
    if element is None:
        raise EvaluationError("the optional is empty")
    return element
