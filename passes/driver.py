"""Passes, and how rules are run to a fixpoint."""

import traceback
from collections import deque
from collections.abc import Sequence

from ..graph import Graph, Node, Op, Patch, PatchError
from ..graph.evaluator import schedule
from ..graph.rewrite import doomed
from .rule import Declined, Rule
from .step import Step
from .timeline import Timeline
from .validity import judge_new_ops
from .watchdog import Hung
from .wording import listed

RULE_FAILURES = (Exception, SystemExit, Hung)


class Pass:
    """Tries its rules on every node, in order, until none applies. Subclasses may do otherwise."""

    may_loop = True  # false for a pass that visits each node once, however often it is run

    def __init__(
        self, name: str, summary: str, rules: Sequence[Rule] = (), *, backward: bool = False
    ) -> None:
        self.name = name
        self.summary = summary
        self.rules = tuple(rules)
        self.backward = backward  # visit consumers before their producers

    def run(self, timeline: Timeline) -> None:
        while self.sweep(timeline):
            pass

    def sweep(self, timeline: Timeline) -> bool:
        """Visit each node, and what each patch adds. Returns whether anything changed."""
        graph, start = timeline.graph, len(timeline.steps)
        queue = deque(reversed(graph.nodes) if self.backward else graph.nodes)
        timeline.progress.expect(self.name, queue)
        while queue:
            node = queue.popleft()
            timeline.progress.settle(node)
            if node in graph and (step := self.visit(timeline, node)):
                queue.extendleft(step.added if self.backward else reversed(step.added))
        return len(timeline.steps) > start

    def visit(self, timeline: Timeline, node: Node[Op]) -> Step | None:
        """Commit the patch of the first rule that has one for the node."""
        place = timeline.qualified(node.name)
        for rule in self.rules:
            if not rule.matches(node.op) or timeline.skips.forbids(rule.name, place):
                continue
            try:
                patch = rule(timeline.graph, node)
            except RULE_FAILURES as error:
                self._fail(timeline, rule, node, error)
                continue
            if not rule.built_in:
                reason = patch.reason if isinstance(patch, Declined) else None
                timeline.outermost.refusals[self.name, rule.name, place] = reason
            if isinstance(patch, Patch) and (step := self._commit(timeline, rule, node, patch)):
                return step
        return None

    def _commit(self, timeline: Timeline, rule: Rule, node: Node[Op], patch: Patch) -> Step | None:
        origin = rule.origin(self.name)
        if timeline.skips.passes_over(origin, timeline.qualified(node.name), timeline.next_index):
            return None
        try:
            if not (patch.shunts or patch.dropped or patch.regions):
                raise PatchError("it shunts no wire, so it changes nothing")
            if patch.shunts and patch.explanation == rule.name:  # it has no docstring
                patch.because(_sentence(timeline.graph, patch))
            step = timeline.commit(origin, patch)
        except PatchError as error:
            self._fail(timeline, rule, node, error)
            return None
        if not rule.built_in:
            judge_new_ops(timeline, step)
        if self.may_loop and (cycle := timeline.loops.cycle_after(step, node)):
            timeline.skips.names.update(cycle)
            circle = " → ".join([*cycle, cycle[0]])
            timeline.fail(
                origin,
                f"The rules loop at {node.name}: {circle}.",
                f"{circle} never ends, so the run goes on without {', '.join(cycle)}.",
                endless=True,
            )
        return step

    def _fail(self, timeline: Timeline, rule: Rule, node: Node[Op], error: BaseException) -> None:
        # A user's rule would fail alike on every node; ours are needed for the other nodes.
        if rule.built_in:
            timeline.skips.forbid(rule.name, timeline.qualified(node.name))
        else:
            timeline.skips.names.add(rule.name)
        timeline.fail(
            rule.origin(self.name),
            f"{rule.name} failed on {node.name}: {describe_failure(error).rstrip('.?')}.",
            _traceback_from(rule, error),
            endless=isinstance(error, Hung),
        )


def _sentence(graph: Graph, patch: Patch) -> str:
    """Such as "9 nodes become LayerNormalization". The drawing has the names."""
    live = schedule(patch.shunts.values(), set(patch.taps))  # not what only derives a constant
    old, new = (
        [node.op.label for node in side if not node.is_literal]
        for side in (doomed(graph, patch), live)
    )
    if not old:
        return f"The readers of {listed([wire.name for wire in patch.shunts])} are rewired."
    subject, become, are = (
        (f"{len(old)} nodes", "become", "are") if old[1:] else (old[0], "becomes", "is")
    )
    if not live:
        return f"{subject} {are} removed."
    return f"{subject} {become} {listed(new) or 'a constant'}."


def describe_failure(error: BaseException) -> str:
    if isinstance(error, PatchError):
        return f"its patch is invalid: {error}"
    return str(error) if isinstance(error, Hung) else f"{type(error).__name__}: {error}"


def _traceback_from(rule: Rule, error: BaseException) -> str:
    """The traceback from the rule's own frame down."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_code is not rule.function.__code__:
        frame = frame.tb_next
    report = traceback.TracebackException(type(error), error, frame)
    if isinstance(error, Hung):  # the last frame is the alarm's
        return "".join(["It was interrupted here:\n", *report.stack.format()[:-1]])
    return "".join(report.format())
