"""How a model changes, and whether it may: rules, passes, the timeline and the checker."""

from .api import optimize
from .check import Sampling, Verdict, Witness
from .driver import Pass
from .rule import Declined, rule
from .step import Origin, Step
from .timeline import Timeline
from .why_not import why_not

__all__ = [
    "Declined",
    "Origin",
    "Pass",
    "Sampling",
    "Step",
    "Timeline",
    "Verdict",
    "Witness",
    "optimize",
    "rule",
    "why_not",
]
