"""`patchstep fuzz`: looking for the model that breaks an optimizer. `campaign.py` is the start."""

from .campaign import Campaign, Finding
from .outcome import Fault, FaultKind
from .subjects import OptimizerSubject, PassSubject, Subject

__all__ = [
    "Campaign",
    "Fault",
    "FaultKind",
    "Finding",
    "OptimizerSubject",
    "PassSubject",
    "Subject",
]
