"""Checking a pattern rule with no model, on small models that are made from its pattern."""

from .survey import Example, RuleReport, RuleVerdict, survey

__all__ = ["Example", "RuleReport", "RuleVerdict", "survey"]
