"""Sample values for people to look at."""

from collections.abc import Sequence

import numpy as np

from ...graph import Wire
from .sampling import Sample
from .trace import Trace, ValueCache
from .values import Value
from .verdict import Witness


@np.errstate(all="ignore")
def values_on(sample: Sample | Witness, wires: Sequence[Wire]) -> list[Value]:
    """What the wires hold in the graph as it stands. Raises EvaluationError."""
    trace = Trace(Sample(sample.inputs, sample.sizes, sample.seed, ""), 2 << 30, ValueCache(), None)
    return [trace.get(wire) for wire in wires]
