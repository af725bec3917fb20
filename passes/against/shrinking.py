"""What the witness of a broken patch says about a better cut. Nothing here asks the checker.

    old: m = Less(i, n); f = Cast(m); y = Mul(x, f)     new: k = Less(i, 64); z = Where(k, x, 0)

On the probe m and k are both all true, which may be chance, so this is one patch. On the witness
they differ, and with the value of m in the place of k, z equals y again. So m → k is the guilty
part, and the rest is a patch of its own.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from itertools import islice

import numpy as np

from ...graph import EvaluationError, Wire
from ...graph.evaluator import schedule
from ..check import Sample, Witness
from ..check.trace import Trace, ValueCache
from .fingerprints import error
from .rebuilding import CutPatch
from .structure import is_literal

_MOST_BYTES = 2 << 30  # of one tensor
_KEPT_BYTES = 64 << 20
_TRIES = 8  # each runs the patch's new side once


class WitnessRun:
    """The graph as it stands, and any draft against it, on one witness."""

    def __init__(self, witness: Witness) -> None:
        sample = Sample(witness.inputs, witness.sizes, witness.seed, "")
        self._trace = Trace(sample, _MOST_BYTES, ValueCache(_KEPT_BYTES), None)

    @np.errstate(all="ignore")
    def error(self, pairs: Mapping[Wire, Wire], trace: Trace | None = None) -> float:
        """0 if each old wire holds what its new wire does."""
        news = (trace or self._trace).attempt([*pairs.values()])
        return max(map(error, self._trace.attempt([*pairs]), news))

    @np.errstate(all="ignore")
    def needs(self, draft: CutPatch, wider: CutPatch) -> bool:
        """Whether the old nodes below reject what the draft gives, and the new ones do not."""
        alone = self._trace.fresh()
        alone.values.update(
            zip(draft.shunts, self._trace.attempt([*draft.shunts.values()]), strict=True)
        )
        olds, news = alone.attempt([*wider.shunts]), self._trace.attempt([*wider.shunts.values()])
        failed = [any(isinstance(x, EvaluationError) for x in side) for side in (olds, news)]
        return failed == [True, False]

    def parts(
        self, draft: CutPatch, settled: Container[Wire], alike: Callable[[Wire, Wire], bool]
    ) -> Iterator[tuple[Wire, Wire, bool]]:
        """Old and new wires inside the draft to cut at, and whether the fault lies above them.

        Only `alike` wires are tried, up to the `settled` ones. Sound parts come first.
        """
        nodes = schedule(draft.shunts, settled)
        olds = [w for node in reversed(nodes) if node.inputs for w in node.outputs]
        olds += (wire for wire in draft.taps if wire in settled)
        ends = set(draft.shunts.values())
        news = [new for new, made in draft.made.items() if made not in ends and not is_literal(new)]
        pairs = ((old, new) for old in olds for new in news if alike(old, new))
        differing: list[tuple[Wire, Wire]] = []
        for old, new in islice(pairs, _TRIES):
            if not self.error({old: draft.made[new]}):
                if old not in settled:
                    yield old, new, False
            elif old not in draft.shunts:
                differing.append((old, new))
        for old, new in reversed(differing):
            mended, taps = self._trace.fresh(), draft.taps
            with np.errstate(all="ignore"):
                values = self._trace.attempt([*taps, old])
            mended.values.update(zip([*taps, draft.made[new]], values, strict=True))
            if not self.error(draft.shunts, mended):
                yield old, new, True
