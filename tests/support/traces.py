"""Traces written by hand, so that tests of drawings do not depend on what the passes do."""

from patchstep.tui.trace.history import History
from patchstep.tui.trace.records import FindingRecord, NodeRecord, StepRecord, WireRecord

EXACT = FindingRecord("exact", "4 samples · N = 1, 3, 7")


def node(id, label, *inputs, name=None, kind="op", detail="", fact="f32[N,8]", outputs=1, **more):
    """An input is a node's id, or a pair of an id and an output."""
    name = name or f"n{id}"
    known = more.pop("value", ""), more.pop("region", "")
    wires = [WireRecord(f"{name}:{k}" if k else name, fact, *known) for k in range(outputs)]
    return NodeRecord(
        id,
        name,
        kind,
        label,
        detail,
        more.pop("rank", float(id)),
        tuple(wire if isinstance(wire, tuple) else (wire, 0) for wire in inputs),
        () if kind == "output" else tuple(wires),
        **more,
    )


def change(*written, removed=()):
    return {each.id: each for each in written} | dict.fromkeys(removed)


def step(*changes, pass_name="tidy", rule="rule", explanation="It is so.", **more):
    defaults = {"subject": "", "source": None, "picture": None, "finding": EXACT}
    return StepRecord(
        pass_name,
        rule,
        explanation,
        changes=changes,
        **{"nodes": 1, "operations": 1} | defaults | more,
    )


def nodes_of(snapshot):
    lives = snapshot.history.lives
    return [snapshot[life.id] for life in lives if life.born <= snapshot.tick < life.died]


def history(nodes, *steps):
    made = History()
    made.load(nodes)
    for each in steps:
        made.append(each)
    return made
