"""What each operation of the standard and of tract's registries is in core ops.

Importing any part of this package registers them all.
"""

from . import (
    activations,
    arithmetic,
    attention,
    convolutions,
    fourier,
    indexing,
    linear,
    pools,
    recurrent,
    reductions,
    resampling,
    shapes,
    spans,
)

__all__ = [
    "activations",
    "arithmetic",
    "attention",
    "convolutions",
    "fourier",
    "indexing",
    "linear",
    "pools",
    "recurrent",
    "reductions",
    "resampling",
    "shapes",
    "spans",
]
