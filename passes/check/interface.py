"""What callers rely on: the names, order and types of a model's inputs and outputs."""

from collections.abc import Sequence

from ...graph import Delta, Wire
from ...graph.ops import Source
from ...graph.symbolic import Dim
from .findings import Difference


def interface_change(delta: Delta) -> tuple[str, Difference] | None:
    """What a caller would notice without looking at any value, as a sentence and as data."""
    if delta.outputs:
        before, after = map(list, delta.outputs)
        if found := _renamed("output", before, after):
            return found
    if not delta.inputs:
        return None
    old, new = delta.inputs
    if found := _renamed("input", [wire.name for wire in old], [wire.name for wire in new]):
        return found
    former: dict[Dim, Dim] = {}
    for was, now in zip(old, new, strict=True):
        if _has_default(was) and not _has_default(now):
            lost = Difference(was.name, None, "optional", "required")
            return f"the input {was.name!r} lost its default", lost
        dims = zip(was.fact.known_shape or (), now.fact.known_shape or (), strict=False)
        tied = any(former.setdefault(b, a) != a for a, b in dims)  # two sizes become one
        if tied or _is_narrower(was, now):
            change = Difference(was.name, None, str(was.fact), str(now.fact))
            return f"the input {change}", change
    return None


def _renamed(
    kind: str, before: Sequence[str], after: Sequence[str]
) -> tuple[str, Difference] | None:
    if before == after:
        return None
    old, new = set(before), set(after)
    lost, gained = [name for name in before if name not in new], [n for n in after if n not in old]
    if lost and gained:
        reason = f"the {kind} {lost[0]!r} is now called {gained[0]!r}"
    elif lost or gained:
        reason = f"the {kind} {(lost or gained)[0]!r} is {'gone' if lost else 'new'}"
    else:
        reason = f"the {kind}s come in another order"
    moved = [name for name, other in zip(before, after, strict=False) if name != other]
    name = (lost or gained or moved)[0]
    return reason, Difference(name, None, *(f"{kind}s {', '.join(n[:8])}" for n in (before, after)))


def _has_default(wire: Wire) -> bool:
    return isinstance(wire.node.op, Source) and wire.node.op.default is not None


def _is_narrower(was: Wire, now: Wire) -> bool:
    """Whether the input no longer takes some array that it took."""
    old, new = was.fact, now.fact
    if old.known_dtype != new.known_dtype or old.contradicts(new):
        return True
    if old.known_shape is None or new.known_shape is None:
        return new.known_shape is not None
    return any(isinstance(b, int) and a != b for a, b in zip(old.shape, new.shape, strict=True))
