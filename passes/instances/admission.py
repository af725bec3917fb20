"""Which nodes an instance may have. Nobody is to be blamed for a node without one meaning."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...graph import Fact, FileOp, Node, Op, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.evaluator import schedule
from ...graph.expansion import requirements_of
from ...graph.facts import Outline
from ...graph.formats import op_catalog
from ...graph.forms import Meaning
from ...graph.ops import Source
from ...graph.requirements import Relation, Requirement
from ...graph.symbolic import Dim, Symbol, provably_le
from ...graph.traits import Purpose, Trait
from ...graph.validity import Defect
from .choices import Unfit
from .values import MAX_RANK, NOMINAL, nominal

INDEX_INPUT = "index"  # how the inputs are named that nothing else may read
_PLACES = (Meaning.ELEMENT_INDICES, Meaning.ROW_INDICES)
_MOST_INTEGER_WEIGHTS = 4  # sums of products that wrap around can take the solver minutes


def check_size(fact: Fact, most: int) -> None:
    if fact.rank > MAX_RANK + 1 or math.prod(map(nominal, fact.shape)) > most:
        raise Unfit("a tensor is too large")


def check_valid(node: Node[Op], may_stretch: bool) -> None:
    """With `may_stretch`, two symbolic sizes may broadcast."""
    op, facts = node.op, node.input_facts
    if isinstance(op, FileOp) and (defect := _defect(op, op.declared_version, _ranked(facts))):
        raise Unfit(defect.sentence)
    if isinstance(op, FileOp) and op.undefined:
        raise Unfit("it has no kernel and no expansion")
    if unsettled := op.unsettled(facts):
        raise Unfit(str(unsettled))
    tables = [x.value.size for x in facts if x.value is not None and is_integer(x.dtype)]
    if max(tables, default=0) > _MOST_INTEGER_WEIGHTS and Trait.CONTRACTS in node.traits:
        raise Unfit("it has too many integer weights")
    symbolic = (not isinstance(d, int) for x in facts for d in x.known_shape or ())
    is_open = any(symbolic) or any(fact.symbolic is not None for fact in facts)
    if is_open and not all(_leaves_freedom(each, may_stretch) for each in requirements_of(node)):
        raise Unfit("it leaves a symbolic size no freedom")


def _ranked(facts: Sequence[Fact]) -> Outline:
    """Lengths say nothing of defects, so they are left out of the key."""

    def ranked(fact: Fact) -> Fact:
        items = fact.items and tuple(map(ranked, fact.items))
        return Fact(fact.known_dtype, [1] * fact.rank) if fact.known else Fact(items=items)

    return Outline(map(ranked, facts))


@lru_cache(maxsize=16384)
def _defect(op: FileOp, _opset: int, inputs: Outline) -> Defect | None:
    return op.defect(inputs.facts)


def _leaves_freedom(requirement: Requirement, may_stretch: bool) -> bool:
    left, relation, right = requirement
    if any(each.runtime for each in requirement.symbols):
        return False
    open_sides = isinstance(left, Symbol) and not isinstance(right, int)
    free = relation is Relation.AT_MOST or (may_stretch and open_sides)
    return free and requirement.holds({each.name: NOMINAL for each in requirement.symbols})


def check_defined(node: Node[Op]) -> None:
    """Whatever the inputs hold, no index is out of range and no integer is divided by zero."""
    op, result = node.op, node.output.fact
    if result.value is not None and is_float(result.dtype) and np.isnan(result.value).any():
        raise Unfit("it computes NaN from constants")
    if op.get("fmod") == 0 and is_float(result.dtype):
        raise Unfit("most opsets have no such remainder of floats")
    whole = [x.known and is_integer(x.dtype) for x in node.input_facts]
    to_whole = result.known and is_integer(result.dtype)
    if not (to_whole or any(whole[1:])):
        return
    form = op_catalog().form("", op.label, op.declared_version) if isinstance(op, FileOp) else None
    if form and form.inputs and form.input(1).meaning in _PLACES:
        _check_places(node)
        return
    traits = node.traits
    for use in traits.uses:
        wire = node.inputs[use.slot]
        if use.purpose is Purpose.DIVISOR and whole[use.slot] and not _divides(wire.fact):
            raise Unfit("an integer divisor may be 0")
        if use.purpose is Purpose.INDEX and not _is_index(wire, use.limit):
            raise Unfit("an index may be out of range")
    if (
        to_whole
        and Trait.POLE in traits
        and not any(x.purpose is Purpose.DIVISOR for x in traits.uses)
    ):
        powers = node.inputs[-1].fact.value
        if powers is None or not np.isin(powers, range(4)).all():
            raise Unfit("its result may be no integer")
    first = node.inputs[0].fact if node.inputs else result
    truncates = Trait.CONVERTS in traits and Trait.QUANTIZES not in traits
    if to_whole and truncates and first.known and is_float(first.dtype) and first.value is None:
        above = (each.traits for each in schedule(node.inputs[:1]))
        if result.dtype.itemsize < 4 or any(Trait.POLE in each for each in above):
            raise Unfit("a float may be outside the range of the integer")


def _divides(fact: Fact) -> bool:
    """The least integer over -1 overflows, which stops the process on some machines."""
    if fact.contents is None:
        return False
    return all(provably_le(1, dim) or provably_le(dim, -2) for dim in fact.dims())


def _is_index(wire: Wire, length: Dim) -> bool:
    """Samples keep an input within what it indexes."""
    if wire.fact.contents is not None:
        return all(-nominal(length) <= nominal(x) < nominal(length) for x in wire.fact.dims())
    if Trait.COUNTS_UP in wire.node.traits:
        return True
    return isinstance(wire.node.op, Source) and wire.name.startswith(INDEX_INPUT)


def _check_places(node: Node[Op]) -> None:
    """Of a gather or a scatter whose indices name elements, or rows in several axes."""
    x, indices, *updates = node.input_facts
    op, places, lengths = node.op, indices.constant(), list(map(nominal, x.shape))
    if (axis := op.get("axis")) is None:
        depth, first = places.shape[-1], op.get("batch_dims", 0)
        rows, lengths = places.reshape(-1, depth), lengths[first : first + depth]
        shape = (*places.shape[:-1], *x.shape[depth:])
    else:
        coordinates = np.indices(places.shape)
        coordinates[axis] = places
        rows, shape = coordinates.reshape(places.ndim, -1).T, places.shape
    ends = np.array(lengths)
    if ((rows < -ends) | (rows >= ends)).any():
        raise Unfit("an index is out of range")
    if updates and updates[0].shape != shape:
        raise Unfit("its updates do not suit its indices")
    may_repeat = not updates or op.get("reduction", "none") != "none"
    if not may_repeat and len(np.unique(rows % ends, axis=0)) < len(rows):
        raise Unfit("of two updates to one place, either may win")
