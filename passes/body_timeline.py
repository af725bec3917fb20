"""Passes inside If, Loop and Scan: to a pass, a body is a graph with a timeline like any other."""

from collections.abc import Iterator, Sequence
from typing import cast

from ..graph import Delta, Node, Patch
from ..graph.bodies import BodyOp
from ..graph.nesting import located
from ..graph.open_host import OpenHost
from .check import Judgement
from .check.body_checker import BodyChecker
from .step import Origin, Step
from .timeline import Timeline


def name_in_body(host: str, body: str, name: str) -> str:
    return f"{host} › {body} › {name}"


class BodyTimeline(Timeline):
    """Each of its steps at once becomes one of the timeline around it, which replaces the host."""

    def __init__(self, outer: Timeline, host: OpenHost, name: str) -> None:
        super().__init__(host.bodies[name], None)
        self._outer, self._host, self._name = outer, host, name
        self._outer_steps: list[Step] = []
        self.original, self.sampling, self.checker = outer.original, outer.sampling, outer.checker
        self.notes, self.progress, self.skips = outer.notes, outer.progress, outer.skips
        around = outer._judge if isinstance(outer, BodyTimeline) else outer.checker
        self._judge: BodyChecker | None = around and BodyChecker(around.scope, host, name)
        self.listeners.append(self._hand_out)

    @property
    def outermost(self) -> Timeline:
        return self._outer.outermost

    def qualified(self, name: str) -> str:
        return self._outer.qualified(name_in_body(self._host.node.name, self._name, name))

    def attempt(self, origin: Origin, patch: Patch) -> Step | None:
        if self._judge and self._judge.is_faulty(patch):
            return None
        return self.commit(origin, patch)

    def make_room(self) -> None:
        self._outer.make_room()

    def _late_findings(self) -> Sequence[tuple[Delta, Judgement]]:
        return self._judge.end_pass() if self._judge else ()

    def _apply(self, patch: Patch) -> tuple[Delta, Judgement]:
        self._host.refuse_lost_taps(self._name, patch)
        return self._judge.apply(patch) if self._judge else super()._apply(patch)

    def _accept(self, patch: Patch, judgement: Judgement) -> Delta:
        if self._judge:
            return self._judge.accept(patch, judgement)
        return super()._accept(patch, judgement)

    def _hand_out(self, step: Step) -> None:
        if step.index <= len(self._outer_steps):
            self._outer.revise(self._outer_steps[step.index - 1], step.judgement)
            return
        patch = self._host.successor(self._name, step.deltas) if step.deltas else None
        sentence = located(step.explanation, self._host.node, self._name, nested=bool(step.place))
        self._outer_steps.append(self._outer.adopt(step, patch, sentence))
        self.outermost.inner_steps[len(self.outermost.steps)] = self, step  # the innermost is last


def bodies_in(timeline: Timeline) -> Iterator[Timeline]:
    """A timeline for each body in the graph that can run. It lasts for as long as it is true."""
    graph = timeline.graph
    timeline.bodies = {host: each for host, each in timeline.bodies.items() if host.node in graph}
    opened = {host.node: host for host in timeline.bodies}
    for each in graph.nodes:
        if not (isinstance(each.op, BodyOp) and each in graph and graph.is_used(each)):
            continue
        node = cast("Node[BodyOp]", each)
        if (host := opened.get(node)) is None or not host.is_current:
            if host:
                del timeline.bodies[host]
            host = OpenHost(node)
            timeline.bodies[host] = [BodyTimeline(timeline, host, name) for name in host.bodies]
        for name, body in zip(host.bodies, timeline.bodies[host], strict=True):
            if host.node.op.may_run(name, host.node.input_facts):
                host.mark_shared(name, graph)
                yield body
