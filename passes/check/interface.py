"""What callers rely on: the names, order and types of a model's inputs and outputs."""

from collections.abc import Sequence

from ...graph import Wire
from ...graph.rewrite import Site
from ...graph.symbolic import Dim
from .domain import Domain
from .findings import Difference


def interface_change(site: Site, domain: Domain) -> tuple[str, Difference] | None:
    """What a caller would notice without looking at any value, as a sentence and as data."""
    graph, patch = site.graph, site.patch
    if patch.outputs is not None and (
        found := _renamed("output", [*graph.outputs], [*patch.outputs])
    ):
        return found
    if patch.inputs is None:
        return None
    old, new = graph.inputs, patch.inputs
    if found := _renamed("input", [wire.name for wire in old], [wire.name for wire in new]):
        return found
    former: dict[Dim, Dim] = {}
    for was, now in zip(old, new, strict=True):
        if was.default is not None and now.default is None:
            lost = Difference(was.name, None, "optional", "required")
            return f"the input {was.name!r} lost its default", lost
        dims = zip(was.fact.known_shape or (), now.fact.known_shape or (), strict=False)
        # A size that becomes a number, or one with another, takes fewer arrays than before.
        ties = [(b if isinstance(b, int) else former.setdefault(b, a), a) for a, b in dims]
        if _is_retyped(was, now) or not all(domain.implies_equal(*pair) for pair in ties):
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


def _is_retyped(was: Wire, now: Wire) -> bool:
    old, new = was.fact, now.fact
    ranked = old.known_shape is None and new.known_shape is not None
    return ranked or old.known_dtype != new.known_dtype or old.contradicts(new)
