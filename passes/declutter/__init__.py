"""`declutter`: small local rules that take out what exporters and expansions leave behind."""

from ..chores import BatchedPass
from .arithmetic import add_zero, cancel_pair, drop_repeat, fuse_casts, neutral_element
from .branches import constant_if, constant_mask, same_branches
from .identities import drop_identity, drop_unused, empty_result, item_of_pack
from .layout import (
    drop_broadcast,
    drop_empty_parts,
    fuse_reshapes,
    fuse_transposes,
    rejoin_slices,
    unwrap_transpose,
)
from .scales import fold_input_scale, fold_scale_and_shift

DECLUTTER = BatchedPass(
    "declutter",
    "Drop identities and neutral elements, shorten chains, and fold scales into weights.",
    {
        drop_unused: "{} nodes lead to no output, and go with whatever only they read.",
        drop_identity: "{} nodes give back their input unchanged, so their readers skip them.",
        item_of_pack: "{} tensors are read directly, instead of through a sequence.",
    },
    [
        *(empty_result, constant_if, constant_mask, same_branches),
        *(neutral_element, add_zero, cancel_pair, drop_repeat, fuse_casts),
        *(unwrap_transpose, fuse_reshapes, fuse_transposes),
        *(drop_broadcast, drop_empty_parts, rejoin_slices),
        *(fold_scale_and_shift, fold_input_scale),
    ],
)
