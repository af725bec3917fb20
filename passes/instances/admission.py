"""Which nodes an instance may have. Nobody is to be blamed for a node without one meaning."""

import math

import numpy as np

from ...graph import Fact, FileOp, Node, Op, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.evaluator import schedule
from ...graph.expansion import requirements_of
from ...graph.ops import Source
from ...graph.requirements import Relation, Requirement
from ...graph.symbolic import Symbol, provably_le
from ...graph.traits import Purpose, Trait
from .choices import Unfit
from .values import MAX_RANK, NOMINAL, nominal

INDEX_INPUT = "index"  # how the inputs are named that nothing else may read
_MOST_INTEGER_WEIGHTS = 4  # sums of products that wrap around can take the solver minutes


def check_size(fact: Fact, most: int) -> None:
    if fact.rank > MAX_RANK + 1 or math.prod(map(nominal, fact.shape)) > most:
        raise Unfit("a tensor is too large")


def check_valid(node: Node[Op], may_stretch: bool) -> None:
    """With `may_stretch`, two symbolic sizes may broadcast."""
    op, facts = node.op, node.input_facts
    if isinstance(op, FileOp) and (defect := op.defect(facts)):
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


def _leaves_freedom(requirement: Requirement, may_stretch: bool) -> bool:
    left, relation, right = requirement
    if any(each.runtime for each in requirement.symbols):
        return False
    open_sides = isinstance(left, Symbol) and not isinstance(right, int)
    free = relation is Relation.AT_MOST or (may_stretch and open_sides)
    return free and requirement.holds({each.name: NOMINAL for each in requirement.symbols})


def check_defined(node: Node[Op]) -> None:
    """Whatever the inputs hold, no index is out of range and no integer is divided by zero."""
    result = node.output.fact
    if result.value is not None and is_float(result.dtype) and np.isnan(result.value).any():
        raise Unfit("it computes NaN from constants")
    if node.op.get("fmod") == 0 and is_float(result.dtype):
        raise Unfit("most opsets have no such remainder of floats")
    whole = [x.known and is_integer(x.dtype) for x in node.input_facts]
    to_whole = result.known and is_integer(result.dtype)
    if not (to_whole or any(whole[1:])):
        return
    traits = node.traits
    for use in traits.uses:
        wire = node.inputs[use.slot]
        if use.purpose is Purpose.DIVISOR and whole[use.slot] and not _divides(wire.fact):
            raise Unfit("an integer divisor may be 0")
        if use.purpose is Purpose.INDEX and not _is_index(wire):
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


def _is_index(wire: Wire) -> bool:
    """The op's facts judge a constant, and samples keep an input within what it indexes."""
    if wire.fact.contents is not None or Trait.COUNTS_UP in wire.node.traits:
        return True
    return isinstance(wire.node.op, Source) and wire.name.startswith(INDEX_INPUT)
