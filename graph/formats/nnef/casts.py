"""Casts as tract does them: a float saturates at an integer type's ends, and NaN gives 0."""

import numpy as np

from ...builder import Builder
from ...dtypes import DType, accumulator, is_float
from ...node import Wire
from ...ops import Cast, Iff


def saturating_cast(b: Builder, x: Wire, to: DType) -> Wire:
    """An integer that does not fit wraps around, as in any other cast."""
    if not is_float(x.fact.dtype) or to.kind not in "iu":
        return b.add(Cast(to), x)
    x = b.cast(x, accumulator(x.fact.dtype))
    real, limits = x.fact.dtype.type, np.iinfo(to)
    highest = int(np.nextafter(real(limits.max + 1), real(0)))  # of the floats that fit
    number = b.add(Iff(), b.unary("is_nan", x), b.const(0, x.fact.dtype), x)
    result = b.cast(b.binary("max", b.binary("min", number, highest), limits.min), to)
    if highest == limits.max:
        return result
    above = b.cast(b.binary("greater", x, highest), to)
    return b.binary("add", result, b.binary("mul", above, limits.max - highest))
