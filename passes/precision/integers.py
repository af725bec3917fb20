"""Sizes and indices that pass through a narrow float, and come back as other integers.

float16 holds every integer only up to 2,048, and bfloat16 up to 256. Ordinary samples stay below
that, and a wrong size or index is no small error. So the few nodes between the two casts are run
on large ones that the model allows:

    Cast(Cast(Shape(x), float16) * 0.5, int64) is 1,026 for the length 2,051, and should be 1,025
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from ...graph import Context, EvaluationError, Wire
from ...graph.dtypes import Array, is_integer
from ...graph.evaluator import compute
from ...graph.traits import Trait
from ..check.domain import Domain
from ..check.sizes import Sizer
from .groups import Conversion, Group
from .narrowing import casts, holds_floats

_LENGTHS = (257, 259, 2049, 2051, 4099)  # odd ones, just past the ends of the two types
_LAST_ROWS = 4  # of a table; of any two, one is odd


def changed_integers(conversion: Conversion, domain: Callable[[], Domain]) -> dict[Group, str]:
    """The sentence for the first group on the way of each such integer."""
    found: dict[Group, str] = {}
    for node in conversion.narrow.nodes:
        if casts(node) and _holds_integers(node.output) and (way := _way_to(node.output)):
            groups = {conversion.owners.get(wire) for wire in way if holds_floats(wire)}
            groups.add(conversion.owners.get(node.output))
            first = next((each for each in conversion.groups if each in groups), None)
            sources = [wire for wire in way if not holds_floats(wire) and wire is not node.output]
            if first and (told := _change(conversion, domain(), sources, node.output)):
                found.setdefault(first, told)
    return found


def _holds_integers(wire: Wire) -> bool:
    return wire.fact.known_dtype is not None and is_integer(wire.fact.dtype)


def _way_to(result: Wire) -> list[Wire]:
    """It, the floats above, and the integers that they come from. Empty if it computes on data."""
    way = [result]
    for wire in way:
        if wire is result or holds_floats(wire):
            if not wire.node.inputs or wire.node.op.bodies or Trait.CONTRACTS in wire.node.traits:
                return []
            read = dict.fromkeys(x for x in wire.node.inputs if x.fact.value is None)
            way += [x for x in read if x not in way]
    return way


def _change(conversion: Conversion, domain: Domain, sources: list[Wire], result: Wire) -> str:
    reals = conversion.model.reals
    if (
        domain.sampling.only_inputs
        or not sources
        or any(wire not in reals for wire in (*sources, result))
    ):
        return ""
    with suppress(EvaluationError):
        for when, context, given in _large(domain, {wire: reals[wire] for wire in sources}):
            (was,) = compute([reals[result]], {reals[x]: v for x, v in given.items()}, context)
            (now,) = compute([result], given, context)
            if was.shape == now.shape and (wrong := was != now).any():
                return (
                    f"integers do not survive the narrow type: {when}, {result.name} "
                    f"is {now[wrong][0]:,} in place of {was[wrong][0]:,}"
                )
    return ""


def _large(
    domain: Domain, sources: Mapping[Wire, Wire]
) -> Iterator[tuple[str, Context, dict[Wire, Array]]]:
    """Values for the second model's wires, if all are sizes, or one is an input with a range."""
    sizer = Sizer([*domain.symbols.values()], domain)
    base = sizer.fitted([2])
    dims = {wire: exact.fact.symbolic for wire, exact in sources.items()}
    if len(known := {wire: x for wire, x in dims.items() if x is not None}) == len(dims):
        for name, length in ((name, length) for length in _LENGTHS for name in base):
            if domain.allows(sizes := sizer.changed(base, {name: length})):
                context = Context(sizes)
                given = {
                    wire: np.array(context.shape([*x.flat]), wire.fact.dtype).reshape(x.shape)
                    for wire, x in known.items()
                }
                yield f"if {name} is {sizes[name]:,}", context, given
    elif len(sources) == 1:
        ((wire, exact),), context = sources.items(), Context(base)
        for low, high in domain.valid_ranges([exact]).values():
            last = int(high) if isinstance(high, float) else context.size(high)
            for value in range(last, last - _LAST_ROWS, -1):
                if isinstance(low, int | float) and value >= low:
                    given = np.full(context.shape(wire.fact.shape), value, wire.fact.dtype)
                    yield f"if {wire.name} holds {value:,}", context, {wire: given}
