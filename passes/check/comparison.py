"""Two whole models on one sample, with none of our wirings on either side."""

from collections.abc import Sequence

from ...graph import EvaluationError, FileOp, Graph, Node, Op
from ...graph.errors import TooLarge, Unsupported
from .examination import real_differences
from .findings import Difference, SampleFinding
from .propagation import Arrival
from .reference import by_reference
from .rounding import relative_error
from .sampling import Sample
from .trace import Trace, ValueCache
from .values import Value, identical
from .verdict import Verdict


class _ReferenceTrace(Trace):
    def __init__(self, sample: Sample) -> None:
        super().__init__(sample, 8 << 30, ValueCache(0), None)

    def _compute(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        defined = isinstance(node.op, FileOp) and node.op.pure
        results = by_reference(node, inputs, self.context) if defined else None
        return results or super()._compute(node, inputs)


def compare(before: Graph, after: Graph, sample: Sample) -> SampleFinding:
    trace = _ReferenceTrace(sample)
    olds = trace.attempt(list(before.outputs.values()))
    news = _ReferenceTrace(sample).attempt([after.outputs[name] for name in before.outputs])
    arrivals = list(map(Arrival, before.outputs, before.outputs.values(), olds, news))
    for name, _, old, new in arrivals:
        if isinstance(old, EvaluationError) or isinstance(new, Unsupported | TooLarge):
            error = old if isinstance(old, EvaluationError) else new
            return SampleFinding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
        if isinstance(new, EvaluationError):
            start = Difference(name, None, "a value", "an error")
            reason = f"it rejects an input that the original accepts: {new}"
            return SampleFinding(trace, Verdict.BROKEN, reason, start, (name,))
    if all(map(identical, olds, news)):
        return SampleFinding(trace, Verdict.EXACT)
    error = max(map(relative_error, olds, news))
    inside = [node for node in before.nodes if node.is_operation]
    if outputs := real_differences(arrivals, inside, trace):
        start = next(iter(outputs.values()))
        return SampleFinding(trace, Verdict.BROKEN, str(start), start, tuple(outputs), error=error)
    return SampleFinding(trace, Verdict.CLOSE, error=error)
