"""How far values lie from precise ones, and the samples on which that is measured."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...graph import EvaluationError, Graph, Wire
from ...graph.dtypes import FLOAT64, Array, is_float
from .domain import Domain
from .pool import SamplePool
from .sampling import Sampling
from .trace import Trace
from .values import Value, arrays_in, holds_floats, identical

_LONGER = 32  # tokens, say: enough for a few of them to be outliers
_LONGER_SECONDS = 0.25  # estimated, that one run of the longer sample may take


@dataclass(frozen=True)
class Deviation:
    """Both are None if a side cannot be evaluated, or the precise one has no finite value."""

    error: float | None  # relative L2; infinite if shapes, NaNs or infinities differ
    cosine: float | None
    unlike: str = ""  # why the error is infinite


UNMEASURED, _SAME = Deviation(None, None), Deviation(0.0, 1.0)


@np.errstate(all="ignore")
def deviation(before: Value, after: Value) -> Deviation:
    """The dtypes may differ. A sequence counts as one vector."""
    if isinstance(before, EvaluationError) or isinstance(after, EvaluationError):
        return UNMEASURED
    olds, news = arrays_in(before), arrays_in(after)
    if [each.shape for each in olds] != [each.shape for each in news]:
        return Deviation(math.inf, None, "has another shape")
    if not olds or any(each.dtype.kind in "OUSc" for each in (*olds, *news)):
        return _SAME if identical(before, after) else Deviation(math.inf, None, "has other values")
    old, new = _vector(olds), _vector(news)
    signal, power = float(old @ old), float(new @ new)
    if not math.isfinite(signal + power):
        finite = np.isfinite(old) & np.isfinite(new)
        if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
            kind = "NaNs" if (np.isnan(old) != np.isnan(new)).any() else "infinities"
            how = "new" if np.isfinite(old).all() else "other"
            return Deviation(math.inf, None, f"has {how} {kind}")
        if not finite.any():
            return UNMEASURED
        scale = max(np.abs(old[finite]).max(), np.abs(new[finite]).max()) or 1
        return deviation(old[finite] / scale, new[finite] / scale)
    gap = new - old
    if not (noise := float(gap @ gap)):
        return _SAME
    if not (signal and power):
        return Deviation(1.0, None) if signal else Deviation(math.inf, None, "is no longer zero")
    cosine = float(old @ new) / math.sqrt(signal) / math.sqrt(power)
    return Deviation(math.sqrt(noise / signal), max(-1.0, min(1.0, cosine)))


def _vector(arrays: Sequence[Array]) -> Array:
    return np.concatenate([each.ravel() for each in arrays], dtype=FLOAT64, casting="unsafe")


def largest(errors: Iterable[float | None]) -> float | None:
    """What is not measured may be anything, so only an infinite error is known to exceed it."""
    found = list(errors)
    most = max((each for each in found if each is not None), default=0.0)
    return None if None in found and most < math.inf else most


def largest_error(outputs: Mapping[str, Deviation]) -> float | None:
    return largest(each.error for each in outputs.values()) if outputs else None


class Yardstick:
    """The first model's outputs on the user's inputs, or else on ordinary samples.

    Made-up extremes would condemn every float16 model, so none are used.
    """

    @np.errstate(all="ignore")
    def __init__(self, graph: Graph, sampling: Sampling) -> None:
        self.given = bool(sampling.inputs)
        self._graph, self._sampling = graph, sampling
        pool = SamplePool(
            graph, Domain(graph, replace(sampling, only_inputs=self.given)), lean=True
        )
        if pool.routine and not self.given:
            _add_longer(pool)
        self._traces = pool.routine
        self._outputs = [
            dict(zip(graph.outputs, pool.baselines[x], strict=True)) for x in pool.routine
        ]
        self._names = list(graph.outputs)
        for trace in pool.traces:
            trace.clear()

    def __len__(self) -> int:
        return len(self._traces)

    def domain(self) -> Domain:
        """All that the first model allows, beyond the samples here."""
        return Domain(self._graph, self._sampling)

    @property
    def description(self) -> str:
        return "your inputs" if self.given else "ordinary samples"

    def trace(self, graph: Graph, place: int) -> Trace:
        """One sample, for a graph whose inputs may have become narrower. Clear it after use."""
        trace = self._traces[place].fresh()
        inputs = dict(trace.sample.inputs)
        for wire in graph.inputs:
            if wire.name in inputs:
                inputs[wire.name] = _as_declared(inputs[wire.name], wire)
        trace.sample = replace(trace.sample, inputs=inputs)
        return trace

    def _deviations(self, place: int, outputs: Mapping[str, Value]) -> dict[str, Deviation]:
        return {
            name: deviation(before, outputs[name]) if name in outputs else UNMEASURED
            for name, before in self._outputs[place].items()
        }

    def worst(self, samples: Sequence[Mapping[str, Deviation]]) -> dict[str, Deviation]:
        """Each output on the sample where it is furthest off."""
        found: dict[str, Deviation] = {}
        for name in self._names:
            error = largest(each[name].error for each in samples)
            found[name] = next((x[name] for x in samples if x[name].error == error), UNMEASURED)
        return found

    def measure(self, graph: Graph) -> dict[str, Deviation]:
        return self.worst(self.on_each_sample(graph))

    @np.errstate(all="ignore")
    def on_each_sample(self, graph: Graph) -> list[dict[str, Deviation]]:
        found: list[dict[str, Deviation]] = []
        for place in range(len(self)):
            trace = self.trace(graph, place)
            found.append(self._deviations(place, outputs_of(graph, trace)))
            trace.clear()
        return found


def outputs_of(graph: Graph, trace: Trace) -> dict[str, Value]:
    return dict(zip(graph.outputs, trace.attempt([*graph.outputs.values()]), strict=True))


def _add_longer(pool: SamplePool) -> None:
    """The first size is usually the batch, and stays."""
    base = pool.base
    short = [name for name, size in base.sizes.items() if size < _LONGER]
    sizes = pool.sizer.changed(base.sizes, dict.fromkeys(short[1:] or short, _LONGER))
    for trace in pool.accepted([replace(base, sizes=sizes, repeat=1)], _LONGER_SECONDS):
        pool.make_routine(trace)


@np.errstate(all="ignore")
def _as_declared(value: Value, wire: Wire) -> Value:
    dtype = wire.fact.known_dtype
    narrows = holds_floats(value) and dtype is not None and is_float(dtype)
    return value.astype(dtype, copy=False) if narrows else value
