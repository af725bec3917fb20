"""Whether a patch preserves the model's outputs."""

from ..prove import Strength
from .checker import Checker
from .pool import ordinary_sample
from .sampling import Sample, Sampling
from .verdict import Judgement, Verdict, Witness

__all__ = [
    "Checker",
    "Judgement",
    "Sample",
    "Sampling",
    "Strength",
    "Verdict",
    "Witness",
    "ordinary_sample",
]
