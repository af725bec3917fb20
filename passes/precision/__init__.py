"""Conversions to a narrower type: float16, bfloat16, 8-bit and 4-bit integers.

A conversion may change the computation, and it narrows it. The two are taken apart. `exact` derives
the model that the second one would be if its casts and quantizers lost nothing, with the first
model's own constants (`constants`) and clamps (`alignment`) put back. The way from the first model
to that one is cut and checked like any difference, so real faults show there. The rest of the way
is one step for each of the `groups`, which is measured.
"""
