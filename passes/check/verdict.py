"""What the checker says about a step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from ...graph.dtypes import Array
from ..prove import Strength


class Verdict(StrEnum):
    """From best to worst."""

    EXACT = "exact"
    CLOSE = "close"
    MASKED = "masked"
    LOSSY = "lossy"  # the same computation in a narrower type
    UNCHECKED = "unchecked"
    DOUBTFUL = "doubtful"
    BROKEN = "broken"

    @property
    def severity(self) -> int:
        return _SEVERITIES[self]

    @property
    def preserves(self) -> bool:
        return self.severity < Verdict.LOSSY.severity


_SEVERITIES = {verdict: severity for severity, verdict in enumerate(Verdict)}


@dataclass(frozen=True)
class Witness:
    """An input on which a step changes an output, and where the difference is largest."""

    inputs: dict[str, Array]
    sizes: dict[str, int]
    seed: int  # of the random ops
    sample: str  # what is special about the input, in a few words
    wire: str
    position: tuple[int, ...] | None  # None if the shapes or dtypes differ
    before: str
    after: str
    outputs: tuple[str, ...]
    values: tuple[str, ...] = ()  # its telling integers, such as `attention_mask[4] = [0, 1]`
    agreeing: tuple[
        str, ...
    ] = ()  # where the fault does not show: "your inputs", "ordinary inputs"
    edge: bool = False  # it takes an empty tensor


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""  # one sentence: what differs, or why nothing can be said
    samples: int = 0
    sizes: tuple[dict[str, int], ...] = ()
    error: float = 0.0  # the largest difference, relative to the tensor's scale
    witness: Witness | None = None
    flip: bool = False  # the difference is one of rounding, which an op below made much of
    trials: int = 0  # runs of the patch alone, on made-up values of what it reads
    proof: Strength | None = None

    @property
    def gravity(self) -> tuple[int, float, int]:
        """Of the patches that share a step, the gravest speaks for it."""
        return self.verdict.severity, self.error, self.samples


def worst(judgements: Iterable[Judgement]) -> Judgement:
    """The judgement of a step that has several patches. Its proof is the weakest of theirs."""
    found = list(judgements)
    leading = max(found, key=lambda each: each.gravity)
    proofs = {each.proof for each in found}
    proof = next(each for each in (None, Strength.REALS, Strength.BITS) if each in proofs)
    return replace(leading, error=max(each.error for each in found), proof=proof)
