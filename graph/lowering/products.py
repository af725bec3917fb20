"""Matrix products, and the heads of attention."""

from collections.abc import Sequence
from string import ascii_letters

from ..builder import Builder
from ..errors import FactError
from ..facts import show_dims
from ..node import Wire
from ..ops import EinSum, Reshape, Transpose
from ..symbolic import Dim, provably_differ
from .spans import repeat_elements

_BATCH_LETTERS = "".join(letter for letter in ascii_letters if letter not in "kmn")
_SWAP_HEADS = Transpose((0, 2, 1, 3))


def _product_of(left_rank: int, right_rank: int, flipped: tuple[int, int] = (0, 0)) -> EinSum:
    """numpy's matmul. A flipped operand has its last two axes swapped."""
    if not left_rank or not right_rank:
        raise FactError("a scalar is no matrix")
    batch = _BATCH_LETTERS[: max(left_rank, right_rank, 2) - 2]
    rows, columns = "m" * (left_rank > 1), "n" * (right_rank > 1)
    left = batch + ("k" + rows if flipped[0] else rows + "k")
    right = batch + (columns + "k" if flipped[1] else "k" + columns)
    return EinSum((left[-left_rank:], right[-right_rank:]), batch + rows + columns)


def multiply(b: Builder, left: Wire, right: Wire, flipped: tuple[int, int] = (0, 0)) -> Wire:
    op = _product_of(left.fact.rank, right.fact.rank, flipped)
    pairs = zip((left, right), op.operands, strict=True)
    columns, rows = (wire.fact.shape[letters.index("k")] for wire, letters in pairs)
    b.demand_equal(columns, rows, f"{left.fact} and {right.fact} cannot be multiplied")
    return b.add(op, left, right)


def linear(b: Builder, x: Wire, weights: Wire, bias: Wire | None = None) -> Wire:
    """The weights have a row for each result."""
    return plus(b, multiply(b, x, weights, flipped=(0, 1)), bias)


def plus(b: Builder, x: Wire, bias: Wire | None) -> Wire:
    return b.binary("add", x, bias) if bias else x


def require_broadcast(name: str, shape: Sequence[Dim], to: Sequence[Dim]) -> None:
    """For an operand that is broadcast to another, and never the other way."""
    pairs = zip(shape[::-1], to[::-1], strict=False)
    fixed = [
        (own, other) for own, other in pairs if isinstance(own, int) and isinstance(other, int)
    ]
    if len(shape) > len(to) or any(own not in (1, other) for own, other in fixed):
        raise FactError(f"its {name} {show_dims(shape)} does not broadcast to {show_dims(to)}")


def split_heads(b: Builder, x: Wire, heads: Dim) -> Wire:
    batch, length, width = x.fact.shape
    return b.add(_SWAP_HEADS, b.add(Reshape((batch, length, heads, width // heads)), x))


def join_heads(b: Builder, x: Wire) -> Wire:
    batch, heads, length, width = x.fact.shape
    return b.add(Reshape((batch, length, heads * width)), b.add(_SWAP_HEADS, x))


def repeat_heads(b: Builder, x: Wire, heads: Dim) -> Wire:
    """Each head of keys or values serves a group of neighbouring heads of queries."""
    own = x.fact.shape[1]
    if own in (heads, 1):
        return x
    if provably_differ(heads % own, 0):
        raise FactError(f"{heads} heads do not fall into {own} groups")
    return repeat_elements(b, x, (1, heads // own, 1, 1))
