"""Questions to a real engine's process, while it is in the middle of its work."""

import time

import pytest

from patchstep.tui.debugger.link import Link
from patchstep.tui.debugger.run import Run
from patchstep.tui.engine import Engine
from patchstep.tui.plan import Plan
from patchstep.tui.trace.messages import Answered, SaveGraph, WhyNot

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[N] x) => (float[N] y) {
    [a] a = Identity(x)  [b] b = Identity(a)  [c] c = Relu(b)  [d] d = Abs(c)  [y] y = Tanh(d) }"""
# The pass stalls with one patch of a shared step applied. Its rules are only ever asked "why not?".
PASS = """
import os, pathlib, time
from patchstep.graph import Patch
from patchstep.passes import Declined, Pass, rule

here, asked = pathlib.Path(__file__).parent, []

@rule()
def tell(graph, node):
    asked.append(node.name)
    with (here / "asked").open("a") as log:
        log.write(node.name)
    if node.name == "d":
        time.sleep(600)
    if node.name == "y":
        os._exit(3)
    return Declined(f"it reads {node.inputs[0].name}, of {graph.operation_count} nodes")

class Stalling(Pass):
    def run(self, timeline):
        def patches():
            for node in [each for each in timeline.graph.nodes if each.op.label == "Identity"]:
                yield Patch.bypass(node, node.inputs[0])
                (here / "stalled").touch()
                while not (here / "go").exists():
                    time.sleep(0.01)

        timeline.commit_together(tell.origin(self.name), patches(), "{} go.")
        (here / "seen").write_text(str(asked))

stalling = Stalling("stalling", "", [tell])
"""


class Asker:
    def __init__(self, link, plan):
        self.link, self.run, self.answered = link, Run(), []
        link.start(plan)
        self.until(lambda: self.run.loaded)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            assert self.run.state != "failed", self.run.note
            if (message := self.link.receive()) is None:
                time.sleep(0.002)
                continue
            self.run.take(message)
            if isinstance(message, Answered):
                self.answered.append(message.question)

    def ask(self, question):
        self.answered.clear()
        self.link.send(question)
        self.until(lambda: question in self.answered)
        return self.run.reply(question)

    def why_not(self, name, step=0):
        history = self.run.history
        return WhyNot(step, next(id for id in history.ids() if history.latest(id, 0).name == name))


@pytest.fixture
def stalled(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(MODEL)
    (tmp_path / "mine.py").write_text(PASS)
    plan = Plan(str(tmp_path / "m.onnxtxt"), ("stalling",), (tmp_path / "mine.py",))
    with Link() as link:
        asker = Asker(link, plan)
        asker.until((tmp_path / "stalled").exists)
        yield asker


def test_an_answer_in_the_middle_of_a_step_neither_sees_nor_changes_it(stalled, tmp_path):
    assert stalled.ask(stalled.why_not("b")).said == (("tell", "it reads a, of 5 nodes"),)
    assert "died" in stalled.ask(stalled.why_not("y"))
    assert stalled.ask(stalled.why_not("c")).said == (("tell", "it reads b, of 5 nodes"),)
    (tmp_path / "go").touch()
    stalled.until(lambda: stalled.run.state == "finished")
    assert stalled.run.verdict == "preserved"
    assert (tmp_path / "seen").read_text() == "[]"
    assert stalled.ask(stalled.why_not("c", 1)).said == (("tell", "it reads x, of 3 nodes"),)


def test_stale_questions_are_dropped_but_saving_is_not(stalled, tmp_path):
    save, last = SaveGraph(0, str(tmp_path / "saved.onnx")), stalled.why_not("c")
    stalled.link.send(stalled.why_not("d"))
    stalled.until((tmp_path / "asked").exists)
    for question in (stalled.why_not("a"), save, stalled.why_not("b")):
        stalled.link.send(question)
    stalled.ask(last)
    assert stalled.answered == [save, last]
    assert (tmp_path / "asked").read_text() == "dc"
    assert (tmp_path / "saved.onnx").exists()


def test_a_run_under_constant_questions_is_the_same_run():
    plan, alone = Plan("transformer-block"), Run()
    Engine(alone.take).run(plan)
    with Link() as link:
        asker = Asker(link, plan)
        while asker.run.state == "running":
            number = len(asker.run.steps)
            graph = asker.run.history.after(number)
            node = next(id for id in asker.run.history.ids() if id >= 0 and graph.get(id))
            assert not isinstance(asker.ask(WhyNot(number, node)), str)
    steps, expected = (
        [(s.explanation, s.finding) for s in run.steps] for run in (asker.run, alone)
    )
    assert steps == expected
