"""What each ONNX op means, in core ops or as a kernel. Importing a family registers it."""

from . import (
    activations,
    attention,
    elementwise,
    gathers,
    global_pools,
    linear,
    normalizations,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
    sequences,
    shapes,
    slicing,
    windows,
)

__all__ = [
    "activations",
    "attention",
    "elementwise",
    "gathers",
    "global_pools",
    "linear",
    "normalizations",
    "quantization",
    "random",
    "recurrent",
    "reductions",
    "resize",
    "sequences",
    "shapes",
    "slicing",
    "windows",
]
