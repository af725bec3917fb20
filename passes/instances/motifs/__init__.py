"""The shapes that optimizers look for, by name.

A motif states only what makes the shape. Whatever it leaves open the drawer varies, and what it
states the drawer sometimes changes, which gives its near misses.
"""

from ....graph.patterns import Pattern
from . import arithmetic, blocks, duplicates, layout, masks, products, reductions, sizes, slices

_FAMILIES = (arithmetic, blocks, duplicates, layout, masks, products, reductions, sizes, slices)
MOTIFS: dict[str, Pattern] = {
    name: Pattern.of(written, shared=True)
    for family in _FAMILIES
    for name, written in family.MOTIFS.items()
}
