"""The patterns of single ops, and those that put sequences between tensors."""

from functools import cache

from ...graph.patterns import ANY, Pattern, either, op, wire

_x = wire("x")
_POSITIVE = either(op.Sigmoid(_x), op.Sigmoid(_x), op.Abs(_x), op.Exp(_x), _x)
_PARTIAL = ("Sqrt", "Log", "Log1p", "Acos", "Asin", "Atanh", "ReduceLogSum")

_new = either(op.SequenceConstruct(others=ANY), op.SplitToSequence(others=ANY))
_sequence = either(
    _new, _new, op.SequenceInsert(_new, others=ANY), op.SequenceErase(_new, others=ANY)
)
CONTAINERS = Pattern.of(
    either(
        op.SequenceAt(_sequence, others=ANY),
        op.ConcatFromSequence(_sequence, others=ANY),
        op.SequenceLength(_sequence),
    )
)


@cache
def single_op(name: str) -> Pattern:
    """With everything left open. One that is NaN for most numbers gets positive ones, mostly."""
    if name in _PARTIAL:
        return Pattern.of(op(name, _POSITIVE, others=ANY))
    if name == "Acosh":
        return Pattern.of(op.Acosh(op.Cosh(_x)))
    return Pattern.of(op(name, others=ANY))
