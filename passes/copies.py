"""Whether a node gives back its first input unchanged."""

from ..graph import Node, Op
from ..graph.dtypes import is_float
from ..graph.element import Choice, Fold, Lookup, Read, Regrouped, coordinates


def is_copy(node: Node[Op]) -> bool:
    """For every size and bit for bit, as far as its element tells."""
    after = node.output.fact
    if not node.inputs or node.inputs[0].fact.known_shape != after.known_shape:
        return False
    match node.element:
        case Regrouped():
            return True
        case Fold("sum" | "mean", over) if over and is_float(after.dtype):
            return False  # it starts from 0.0, and 0.0 + -0.0 is 0.0
        case Fold(_, over, Read(0, at)) if all(length == 1 for _, length in over):
            pass
        case Read(0, at) | Choice((), Read(0, at)):
            pass
        case _:
            return False
    places = zip(at, coordinates(after.rank), after.shape, strict=True)
    return all(
        place == own or (length == 1 and not isinstance(place, Lookup))
        for place, own, length in places
    )
