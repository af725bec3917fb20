"""What the screen asks the engine for, because only the real graph can tell."""

from functools import lru_cache
from pathlib import Path

from ..graph import EvaluationError, InputError, Node, Op, Wire
from ..graph.control import If
from ..graph.history import GraphView
from ..passes import Timeline
from ..passes.faults import faults_among
from ..passes.regions import unknown_mask
from ..passes.why_not import why_not
from ..passes.write import refusal, write_model
from .near_misses import partial_matches
from .overwriting import refuse_overwriting, reproducer_outputs
from .plan import Plan
from .trace.grids import NoGrid, sample_grid
from .trace.losses import weights_picture
from .trace.messages import (
    Question,
    RegionOf,
    Reply,
    SaveGraph,
    SaveReproducer,
    ValuesOf,
    WeightsOf,
    WhyNot,
)
from .trace.near_misses import Reasons
from .trace.pictures import region_picture
from .trace.recorder import Recorder
from .trace.records import RegionPicture, WireId
from .trace.values import Comparison
from .trace.wire_values import TRANSIENT, InnerWire, WirePair, WireValues

_IN_A_BODY = (
    "This cannot be told of a node inside a body. Ask it of the If, Loop or Scan around it."
)


class Answers:
    def __init__(self, plan: Plan, timeline: Timeline, recorder: Recorder) -> None:
        self._plan, self._timeline, self._passes = plan, timeline, plan.passes_to_offer()
        self._recorder, self._wire_values = recorder, WireValues(timeline)
        self._graph_at = lru_cache(maxsize=2)(timeline.graph_at)  # the two sides of a step

    def reply(self, question: Question) -> Reply:
        try:
            if isinstance(question, ValuesOf):
                return self._values(question)
            view = self._timeline.view_at(question.step)
            match question:
                case RegionOf(_, (node, _)) | WhyNot(_, node) if (
                    self._recorder.locate(node, view) is None
                ):
                    return TRANSIENT
                case RegionOf(_, (node, _)) if self._recorder.is_inner(node):
                    return _IN_A_BODY
                case RegionOf():
                    return self._region(view, question)
                case WeightsOf(step):
                    return weights_picture(self._timeline.steps[step - 1])
                case WhyNot(step, node):
                    return self._why_not(step, node)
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

    def _located(self, id: WireId | None, step: int) -> Wire | InnerWire | None:
        found = id and self._recorder.locate(id[0], self._timeline.view_at(step))
        if not id or not found:
            return None
        path, wire = found[0], found[1].outputs[id[1]]
        if not path:
            return wire
        host, body = path[-1]
        repeats = not all(isinstance(each.op, If) for each, _ in path)
        return InnerWire(path[0][0], host.op.bodies[body], wire, repeats)

    def _region(self, view: GraphView, question: RegionOf) -> RegionPicture:
        """One that depends on an input is drawn for the sample that the Values view shows."""
        step, id, axes, sizes, number = question
        wire, spelling = self._wire(id, step), self._recorder.spelling
        picture = region_picture(view, wire, None, spelling, axes, sizes)
        graph, twins = self._graph_at(step) if view.moved else (view.graph, {wire: wire})
        masks = (unknown_mask(graph, node) for node in (twins[wire].node, *twins[wire].consumers))
        picture = picture._replace(unknown_mask=any(masks))
        region, shape = view.region(wire), view.fact(wire).known_shape
        if region is None or not region.inputs or shape is None:
            return picture
        if isinstance(found := self._wire_values.sample(step, number), str):
            return picture._replace(note=f"{picture.note} {found}")
        try:
            grid = sample_grid(region, shape, axes, found[0])
        except NoGrid as reason:
            return picture._replace(note=f"{picture.note} {reason}")
        grid = grid._replace(sizes=tuple((spelling.brief(name), n) for name, n in grid.sizes))
        return picture._replace(grid=grid, note=f"{picture.note} This is {found[1]}.")

    def _why_not(self, step: int, id: int) -> Reasons | str:
        if not self._passes:
            return "These steps are replayed from elsewhere, so there are no rules to ask."
        wire = self._located((id, 0), step)
        if isinstance(wire, InnerWire):
            graph, node = wire.body, wire.wire.node
        else:
            graph, twins = self._graph_at(step)
            node = twins[self._wire((id, 0), step)].node
        answers = why_not(graph, node, self._passes)
        rows = dict.fromkeys((each.rule, each.reason) for each in answers if each.matches)
        others = dict.fromkeys(each.rule for each in answers if not each.matches)
        said = (*rows, *([("for other ops", ", ".join(others))] if others else []))
        return Reasons(said, partial_matches(answers))

    def _values(self, question: ValuesOf) -> Comparison | str:
        step, before, after, sample, expression, crop = question
        wires = WirePair(self._located(before, step - 1), self._located(after, step))
        if not (before or after):
            wires = self._wire_values.witness_wires(step)
        elif not any(wires):
            return TRANSIENT
        found = self._wire_values.tensors(step, wires, sample, expression)
        if isinstance(found, str):
            return found
        comparison = found.comparison(crop)
        return comparison._replace(sample=self._recorder.spelling.brief(comparison.sample))
