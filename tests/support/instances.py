"""Surveys that are small enough for a test."""

import sys

from patchstep.passes.instances import survey

CHECKS = 12


def draw_fewer(monkeypatch):
    for name, count in {"_DRAWS": 100, "_MOST_DRAWS": 300, "_CHECKS": CHECKS}.items():
        monkeypatch.setattr(sys.modules[survey.__module__], name, count)
