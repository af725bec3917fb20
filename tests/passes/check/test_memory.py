"""What a comparison in float64 costs beside the tensors that it compares."""

import tracemalloc

from patchstep.passes.check import reference
from support.checking import judge

SIZE = 1_000_000
HEAD = f"(float[{SIZE}] x) => (float[{SIZE}] y) <float k = {{1000}}, float off = {{1.01}}>"
THERE_AND_BACK = "a = Add(x, k) y = Sub(a, k)"


def test_judging_rounding_makes_no_whole_copy_in_float64(monkeypatch):
    excess, peaks = reference.Float64Reference.excess, []

    def measured(self, wire, old, new):
        tracemalloc.start()
        try:
            return excess(self, wire, old, new)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(reference.Float64Reference, "excess", measured)
    assert judge(HEAD, THERE_AND_BACK, "y = Identity(x)").verdict == "close"
    assert max(peaks) < 8 * SIZE


def test_runs_that_are_too_large_to_keep_still_show_a_fault(monkeypatch):
    monkeypatch.setattr(reference, "_KEPT_BYTES", 0)
    assert judge(HEAD, THERE_AND_BACK, "y = Mul(x, off)").verdict == "broken"
