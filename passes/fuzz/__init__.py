"""`patchstep fuzz`: looking for the model that breaks an optimizer. `campaign.py` is the start."""

from .campaign import Campaign, Finding
from .outcome import Fault, FaultKind
from .subjects import FuzzSubject, OptimizerSubject, PassSubject

__all__ = [
    "Campaign",
    "Fault",
    "FaultKind",
    "Finding",
    "FuzzSubject",
    "OptimizerSubject",
    "PassSubject",
]
