"""Whether a patch preserves the model's outputs."""

from .bank import ordinary_sample
from .checker import Checker
from .inspection import before_and_after, values_on
from .samples import Sample, Sampling
from .verdict import Judgement, Verdict, Witness

__all__ = [
    "Checker",
    "Judgement",
    "Sample",
    "Sampling",
    "Verdict",
    "Witness",
    "before_and_after",
    "ordinary_sample",
    "values_on",
]
