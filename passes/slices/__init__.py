"""`push-slice-up`: cut before computing, so that what a slice throws away is never computed."""

from ..driver import Pass
from .rewiring import SliceRewiring
from .rules import (
    fan_out_slices,
    fuse_slices,
    gather_as_slice,
    push_slice,
    share_slice,
    slice_merged_rows,
    slice_of_concat,
)

PUSH_SLICE_UP = Pass(
    "push-slice-up",
    "Move slices above the nodes that feed them, and into the weights.",
    [
        fuse_slices,
        slice_of_concat,
        push_slice,
        slice_merged_rows,
        share_slice,
        fan_out_slices,
        gather_as_slice,
    ],
    backward=True,
)

__all__ = ["PUSH_SLICE_UP", "SliceRewiring"]
