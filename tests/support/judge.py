"""Patchstep itself as the fuzzer's subject, with onnxruntime as the judge."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnxruntime

from patchstep.graph import EvaluationError, evaluate, load
from patchstep.graph.bodies import nodes_within
from patchstep.passes import Sampling, Timeline
from patchstep.passes.fuzz import Fault, FaultKind, OptimizerSubject, PassSubject
from patchstep.passes.fuzz.outcome import Cause, message_of, op_labels
from patchstep.passes.fuzz.subjects import outcome_of
from patchstep.passes.pipeline import run_passes
from patchstep.passes.write import write_model

from .deviations import FRAGILE, crashes, excuse

JUDGED = "judged by onnxruntime"  # counted among the rewrites
MOST_SAMPLES = 3


def session(model):
    """onnxruntime with none of its own rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def outputs(runner, inputs):
    names = [each.name for each in runner.get_outputs()]
    return dict(zip(names, runner.run(names, inputs), strict=True))


def difference(expected, found):
    """The first output that differs by more than a dozen ops' rounding, in words."""
    if list(expected) != list(found):
        return f"the outputs are {list(found)}, not {list(expected)}"
    for name, old in expected.items():
        olds, news = (x if isinstance(x, list) else [x] for x in (old, found[name]))
        if len(olds) != len(news):
            return f"{name} has {len(news)} items, not {len(olds)}"
        for a, b in zip(map(np.asarray, olds), map(np.asarray, news), strict=True):
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                return f"{name} is {b.dtype}{list(b.shape)}, not {a.dtype}{list(a.shape)}"
            if not _close(a, b):
                return f"{name} is {b.ravel()[:8]}, not {a.ravel()[:8]}"
    return ""


def _close(a, b):
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    tolerance = 0.03 if a.dtype == np.float16 else 1e-3
    scale = np.abs(a[np.isfinite(a)], dtype=float).max(initial=0.1)
    return np.allclose(b.astype(float), a.astype(float), 0, tolerance * scale, equal_nan=True)


def cases_of(model, timeline, samples):
    """The checker's first samples, with what onnxruntime makes of those that it accepts."""
    if not all(x.op.pure for x in nodes_within(timeline.original.nodes) if x.is_operation):
        return []
    if any(map(crashes, nodes_within(timeline.original.nodes))):
        return []
    try:
        runner = session(model)
    except Exception:  # it has no kernel for some dtype
        return []
    cases = []
    fragile = any(x.op.label in FRAGILE for x in nodes_within(timeline.original.nodes))
    for sample in samples[:MOST_SAMPLES]:
        if fragile and not all(np.size(x) for x in sample.inputs.values()):
            continue
        try:
            cases.append((sample.inputs, outputs(runner, sample.inputs)))
        except Exception:
            continue
    return cases


def judged(outcome, model, result, timeline, samples):
    """The outcome, with a fault if onnxruntime contradicts the evaluator or a verdict."""

    def fault(part, reason, inputs, message=""):
        ops = op_labels(timeline.original.nodes)
        cause = Cause(FaultKind.WRONG, part, message=message, ops=frozenset() if message else ops)
        found = Fault(cause, reason, ops=ops, inputs=inputs, after=result.read_bytes())
        return replace(outcome, fault=found)

    if outcome.fault or not (cases := cases_of(model, timeline, samples)):
        return outcome
    excused = False
    for inputs, expected in cases:
        try:
            told = difference(expected, evaluate(timeline.original, inputs))
        except EvaluationError as error:
            told = str(error)
        if told and not excuse(timeline.original, inputs, difference):
            return fault("evaluator", told, inputs)
        excused |= bool(told)
    try:
        runner = session(result)
        for inputs, expected in cases:
            told = difference(expected, outputs(runner, inputs))
            if told and not excuse(timeline.original, inputs, difference, rewritten=True):
                return fault("file", told, inputs)
            excused |= bool(told)
    except Exception as error:
        return fault("file", str(error), cases[0][0], message_of(str(error).splitlines()[0]))
    return outcome if excused else replace(outcome, rewrites=(*outcome.rewrites, JUDGED))


@dataclass(frozen=True)
class JudgedPasses(PassSubject):
    """The passes, and then the writer."""

    def examine(self, trial):
        timeline, written = Timeline(load(trial.model), Sampling()), trial.folder / "written.onnx"
        samples = timeline.checker.samples
        run_passes(timeline, self.passes)
        rewrites = tuple(step.origin.rule for step in timeline.steps if step.deltas)
        if not timeline.first_broken:
            write_model(timeline, written, join=True)
            timeline.seek(len(timeline.steps))
        outcome = outcome_of(timeline, rewrites, trial, lambda _: written)
        return judged(outcome, trial.model, written, timeline, samples)


@dataclass(frozen=True)
class JudgedOptimizer(OptimizerSubject):
    """Its own faults are left out. What remains is a result that only we let pass."""

    def examine(self, trial):
        outcome = super().examine(trial)
        if outcome.fault or not outcome.rewrites:
            ours = outcome.fault and outcome.fault.cause.kind in _OURS
            return outcome if ours else replace(outcome, fault=None)
        with trial.running():
            recording = self.optimizer.run(trial.model, Path(mkdtemp()), False)
        result = recording.folder / recording.events[-1].file
        timeline = Timeline(load(trial.model), Sampling())
        return judged(outcome, trial.model, result, timeline, timeline.checker.samples)


_OURS = FaultKind.OURS, FaultKind.UNCHECKED, FaultKind.DOUBTFUL, FaultKind.LOSSY
