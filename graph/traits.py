"""What passes and the checker may know about an op without knowing which op it is."""

from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple

from .symbolic import Dim


class Trait(Flag):
    NONE = 0
    # These hold for an op if they hold for all of its parts.
    MOVES = auto()  # each result is a copy of an input element, or follows from sizes alone
    POLYNOMIAL = auto()  # it only adds and multiplies
    BOUNDED = auto()  # no result is much larger than the operands
    # These hold if they hold for any part.
    JUMPS = auto()  # the least change of a float can change a result by a whole step
    POLE = auto()  # it has a pole or an edge of its domain, where tiny values and signs count
    NEAR_ONE = auto()  # its usual formula adds to 1, so it is only as accurate as 1 is
    CONTRACTS = auto()  # it sums products, as a matrix product does
    COMPARES = auto()  # it compares its operands, or picks one of them by size
    CONVERTS = auto()  # to another dtype
    COUNTS_UP = auto()  # it gives evenly spaced positions
    FINDS_NAN = auto()  # it tests for NaN or infinity
    # These hold only for an op that is one scalar function.
    COMMUTES = auto()
    PICKS = auto()  # the least or the greatest operand; their order decides between 0.0 and -0.0
    IDEMPOTENT = auto()  # f(f(x)) is f(x)
    INVOLUTION = auto()  # f(f(x)) is x
    EVEN_AT_ZERO = auto()  # 0.0 and -0.0 give the same
    NON_NEGATIVE = auto()  # not even -0.0
    # These hold for an op that does nothing else. Runtimes fuse such ops into integer kernels.
    QUANTIZES = auto()  # floats to levels, by a scale and a zero point
    DEQUANTIZES = auto()  # and back
    # It copies its first input, with its third at the places that the rows of its second name.
    SCATTERS_ROWS = auto()


OF_ALL_PARTS = Trait.MOVES | Trait.POLYNOMIAL | Trait.BOUNDED
OF_ANY_PART = (
    Trait.JUMPS
    | Trait.POLE
    | Trait.NEAR_ONE
    | Trait.CONTRACTS
    | Trait.COMPARES
    | Trait.CONVERTS
    | Trait.COUNTS_UP
    | Trait.FINDS_NAN
)


class Purpose(Enum):
    """What the values of an input are to an op."""

    CARRIED = auto()  # they reach the output, moved or converted
    INDEX = auto()  # into an axis of the length `limit`
    LENGTH = auto()  # of at most `limit`
    COUNT = auto()  # they become a size, or a number of trips
    DIVISOR = auto()
    MASK = auto()
    MEASURED = auto()  # nothing: only its shape or its dtype is read


class Use(NamedTuple):
    slot: int
    purpose: Purpose
    limit: Dim = 0


@dataclass(frozen=True)
class Traits:
    """Ask with `Trait.JUMPS in node.traits`."""

    flags: Trait = Trait.NONE
    uses: tuple[Use, ...] = ()
    terms: Dim = 1  # in the longest sum behind one result
    operations: Dim = 0  # in all; a multiply-add is one, and moving or converting is none

    def __contains__(self, trait: Trait) -> bool:
        return trait in self.flags

    def uses_as(self, slot: int, purpose: Purpose) -> bool:
        return any(use.slot == slot and use.purpose is purpose for use in self.uses)


def combined(parts: list[Trait]) -> Trait:
    """The flags of an op that is made of these parts."""
    every, some = OF_ALL_PARTS, Trait.NONE
    for part in parts:
        every, some = every & part, some | part
    return every | (some & OF_ANY_PART)


def moving(*uses: Use, inputs: int = 1) -> Traits:
    """Of an op that only copies elements of its first inputs."""
    return Traits(OF_ALL_PARTS, (*(Use(slot, Purpose.CARRIED) for slot in range(inputs)), *uses))


def counting(*slots: int) -> Traits:
    return Traits(uses=tuple(Use(slot, Purpose.COUNT) for slot in slots))
