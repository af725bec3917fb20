"""What the screen asks the engine for, because only the real graph can tell."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from ..graph import EvaluationError, InputError, Node, Op, Wire
from ..graph.dtypes import Array
from ..passes import Timeline
from ..passes.check import Sample, ordinary_sample, values_on
from ..passes.faults import faults_among
from ..passes.why_not import why_not
from ..passes.write import refusal, write_model
from .overwriting import refuse_overwriting, reproducer_outputs
from .plan import Plan
from .trace.findings import sizes_text
from .trace.messages import Question, RegionOf, Reply, SaveGraph, SaveReproducer, ValuesOf, WhyNot
from .trace.pictures import region_picture
from .trace.recorder import Recorder
from .trace.records import Comparison, Fields, WireId
from .trace.tensors import compare

_TRANSIENT = "This node lives only between two patches of one step."
_IN_A_BODY = (
    "This cannot be told of a node inside a body. Ask it of the If, Loop or Scan around it."
)


def _nodes_in(question: Question) -> list[int]:
    match question:
        case RegionOf(_, (node, _)) | WhyNot(_, node):
            return [node]
        case ValuesOf():
            return [wire[0] for wire in (question.before, question.after) if wire]
        case _:
            return []


class Answers:
    def __init__(self, plan: Plan, timeline: Timeline, recorder: Recorder) -> None:
        self._plan, self._timeline, self._passes = plan, timeline, plan.passes_to_offer()
        self._recorder = recorder
        self._graph_at = lru_cache(maxsize=2)(timeline.graph_at)  # the two sides of a step

    def reply(self, question: Question) -> Reply:
        try:
            if any(map(self._recorder.is_inner, _nodes_in(question))):
                return _IN_A_BODY
            if isinstance(question, ValuesOf):
                return self._values(question, self._samples(question.step))
            view = self._timeline.view_at(question.step)
            match question:
                case RegionOf(_, (node, _)) | WhyNot(_, node) if (
                    self._recorder.locate(node, view) is None
                ):
                    return _TRANSIENT
                case RegionOf(_, id, axes, sizes):
                    spelling = self._recorder.spelling
                    return region_picture(
                        view, self._wire(id, question.step), None, spelling, axes, sizes
                    )
                case WhyNot(step, node):
                    return self._why_not(step, self._node(node, step))
                case SaveGraph(step, path):
                    refuse_overwriting(self._plan, [("saving", Path(path))])
                    if failure := refusal(write_model(self._timeline, path, at=step)):
                        return f"{path} was not written: {failure}"
                    faults = faults_among(self._timeline.steps[:step])
                    flaw = f", which has a {faults[0][0].verdict} step in it" if faults else ""
                    return f"Saved {path}{flaw}."
                case SaveReproducer(step, folder):
                    from ..passes.repro import write_reproducer

                    refuse_overwriting(self._plan, reproducer_outputs("saving", Path(folder)))
                    broken_step = self._timeline.steps[step - 1]
                    return write_reproducer(self._timeline, broken_step, Path(folder))
        except (InputError, EvaluationError) as error:
            return f"That cannot be done: {error}"
        except Exception as error:  # a question must never end the run
            return f"A fault in Patchstep: {type(error).__name__}: {error}"

    def _node(self, id: int, step: int) -> Node[Op]:
        found = self._recorder.locate(id, self._timeline.view_at(step))
        return found[1] if found else self._recorder.nodes[id]

    def _wire(self, wire: WireId, step: int) -> Wire:
        return self._node(wire[0], step).outputs[wire[1]]

    def _why_not(self, step: int, node: Node[Op]) -> Fields | str:
        if not self._passes:
            return "These steps are replayed from elsewhere, so there are no rules to ask."
        graph, twins = self._graph_at(step)
        answers = why_not(graph, twins[node.output].node, self._passes)
        rows = dict.fromkeys((each.rule, each.reason) for each in answers if each.matches)
        others = dict.fromkeys(each.rule for each in answers if not each.matches)
        return (*rows, *([("for other ops", ", ".join(others))] if others else []))

    def _samples(self, number: int) -> list[Sample]:
        """A broken step's witness comes first."""
        timeline = self._timeline
        samples = (
            timeline.checker.samples if timeline.checker else [ordinary_sample(timeline.graph)]
        )
        found = [sample for sample in samples if sample is not None]
        if number and (seen := timeline.steps[number - 1].judgement.witness):
            found.insert(
                0, Sample(seen.inputs, seen.sizes, seen.seed, f"the witness: {seen.sample}")
            )
        return found

    def _values(self, question: ValuesOf, samples: list[Sample]) -> Comparison | str:
        if not samples:
            return (
                "The model accepts none of the inputs that were tried. Give it some with --inputs."
            )
        which = question.sample % len(samples)
        sample = samples[which]
        tensors: list[Array | None] = [None, None]
        for side, wire in enumerate((question.before, question.after)):
            if wire is not None:
                _, twins = self._graph_at(question.step - 1 + side)
                if (own := self._wire(wire, question.step - 1 + side)) not in twins:
                    return _TRANSIENT
                (value,) = values_on(sample, [twins[own]])
                if not isinstance(value, np.ndarray) or value.dtype.kind in "OUSc":
                    return "Only tensors of real numbers can be drawn."
                tensors[side] = value
        about = f"sample {which + 1}/{len(samples)}", sample.description, sizes_text([sample.sizes])
        return compare(self._recorder.spelling.brief(" · ".join(filter(None, about))), *tensors)
