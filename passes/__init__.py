"""How a model changes, and whether it may: rules, passes, the timeline and the checker."""

from .api import optimize
from .check import Judgement, Sampling, Verdict, Witness
from .driver import Pass
from .rule import Declined, Rule, rule
from .step import Origin, Step
from .timeline import Timeline
from .why_not import why_not

__all__ = [
    "Declined",
    "Judgement",
    "Origin",
    "Pass",
    "Rule",
    "Sampling",
    "Step",
    "Timeline",
    "Verdict",
    "Witness",
    "optimize",
    "rule",
    "why_not",
]
