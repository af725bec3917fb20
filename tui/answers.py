"""What the screen asks the engine for, because only the real graph can tell."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..graph import Context, EvaluationError, InputError, Node, Op, Wire
from ..graph.dtypes import Array
from ..graph.evaluator import compute
from ..graph.feeds import bind_inputs
from ..passes import Pass, Timeline
from ..passes.regions import report_region
from ..passes.why_not import why_not
from .plan import Plan
from .trace.findings import sizes_text
from .trace.messages import Question, RegionOf, Reply, SaveGraph, SaveReproducer, ValuesOf, WhyNot
from .trace.pictures import region_picture
from .trace.recorder import Recorder
from .trace.records import Fields, WireId
from .trace.tensors import compare


class Answers:
    """An answer moves the timeline to the step that the question is about, and leaves it there."""

    def __init__(
        self, plan: Plan, timeline: Timeline, passes: Sequence[Pass], recorder: Recorder
    ) -> None:
        self._plan, self._timeline, self._passes = plan, timeline, passes
        self._recorder = recorder

    def reply(self, question: Question) -> Reply:
        try:
            self._timeline.seek(question.step)
            match question:
                case ValuesOf():
                    return self._values(question)
                case RegionOf(_, id, axes, sizes):
                    wire = self._wire(id)
                    report = report_region(self._timeline.graph, wire)
                    return region_picture(wire, report, self._recorder.spelling, axes, sizes)
                case WhyNot(_, node):
                    return self._why_not(self._recorder.nodes[node])
                case SaveGraph(step, path):
                    from ..graph.formats.onnx.write import save

                    save(self._timeline.graph, Path(path))
                    broken = any(each.verdict == "broken" for each in self._timeline.steps[:step])
                    return f"Saved {path}" + (", which has a broken step in it." if broken else ".")
                case SaveReproducer(step, folder):
                    from ..passes.repro import write_reproducer

                    write_reproducer(self._timeline, self._timeline.steps[step - 1], Path(folder))
                    return f"Saved a reproducer in {folder}."
        except (InputError, EvaluationError) as error:
            return f"That cannot be done: {error}"
        except Exception as error:  # a question must never end the run
            return f"A fault in Patchstep: {type(error).__name__}: {error}"

    def _wire(self, wire: WireId) -> Wire:
        return self._recorder.nodes[wire[0]].outputs[wire[1]]

    def _why_not(self, node: Node[Op]) -> Fields | str:
        if not self._passes:
            return "These steps are replayed from elsewhere, so there are no rules to ask."
        answers = why_not(self._timeline.graph, node, self._passes)
        rows = dict.fromkeys((each.rule, each.reason) for each in answers if each.matches)
        others = dict.fromkeys(each.rule for each in answers if not each.matches)
        return (*rows, *([("for other ops", ", ".join(others))] if others else []))

    def _values(self, question: ValuesOf) -> Reply:
        from ..graph.symbolic import value_of

        graph = self._timeline.graph
        sizes = {each.name: 7 for each in graph.symbols}
        rng = np.random.default_rng(0)
        inputs = {
            w.name: rng.uniform(0, 2, [value_of(d, sizes) for d in w.fact.shape])
            for w in graph.inputs
        }
        tensors: list[Array | None] = []
        for position, wire in (
            (question.step - 1, question.before),
            (question.step, question.after),
        ):
            if wire is None:
                tensors.append(None)
                continue
            self._timeline.seek(position)
            values, sizes = bind_inputs(graph, inputs)
            tensors += compute([self._wire(wire)], values, Context(sizes))
        return compare(sizes_text([sizes]), *tensors)
