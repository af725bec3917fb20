"""Whether a patch preserves the model's outputs."""

from .checker import Checker
from .samples import Sampling
from .verdict import Judgement, Verdict, Witness

__all__ = ["Checker", "Judgement", "Sampling", "Verdict", "Witness"]
