"""An engine that tells one fixed story, with every kind of step in it."""

import numpy as np

from patchstep.tui.trace import messages as m
from patchstep.tui.trace import records as r
from patchstep.tui.trace.tensors import Tensors, TensorSource
from support.traces import change, node, step


def drop_softmax(graph, node):
    """Softmax keeps the order, so it can go."""
    if node.op.axis != 1:  # only the last axis was tried
        return "it works across another axis"
    return node.inputs[0]


def triangle(size):
    cells = tuple(tuple(float(j <= i) for j in range(size)) for i in range(size))
    return r.Grid((0, 1), (size, size), (("N", size),), cells, (size + 1) / size / 2)


def _story():
    half, square = {"fact": "f32[N,4]"}, {"fact": "f32[N,N]"}
    x = node(0, "Input", name="x", kind="input")
    w = node(1, "Const", name="w", kind="const", fact="f32[8,8]")
    product = node(2, "MatMul", 0, 1, name="/layer/qk/MatMul")
    q = node(3, "Slice", 2, name="/layer/qk/q", detail="axis 1 [0:4]", **half)
    k = node(4, "Slice", 2, name="/layer/qk/k", detail="axis 1 [4:8]", **half)
    tanh = node(5, "Tanh", 3, name="/layer/tanh", **half)
    twin = node(6, "Tanh", 3, name="/layer/twin", **half)
    add = node(7, "Add", 5, 6, name="/layer/add", **half)
    scores = node(8, "Gemm", 7, 4, name="scores", detail="transB=1", **square)
    soft = node(9, "Softmax", 8, name="soft", attributes=(("axis", "1"),), **square)
    y = node(-1, "Output", 9, name="y", kind="output", rank=99.0)
    loaded = (x, w, product, q, k, tanh, twin, add, scores, soft, y)

    def reading(reader, *ids):
        return reader._replace(inputs=tuple((id, 0) for id in ids))

    einsum = node(10, "EinSum", 0, 1, name=product.name, detail="ab,bc->ac", rank=2.1)
    new_scores = node(11, "EinSum", 7, 4, name="scores", detail="ab,cb->ac", rank=8.1, **square)
    weights = [node(id, "Const", kind="const", fact="f32[8,4]", rank=1.5) for id in (12, 13)]
    new_q = node(14, "EinSum", 0, 12, name=q.name, detail="ab,bc->ac", rank=3.1, **half)
    new_k = node(15, "EinSum", 0, 13, name=k.name, detail="ab,bc->ac", rank=4.1, **half)
    new_scores_fed = reading(new_scores, 7, 15)
    demanded = new_scores_fed._replace(
        outputs=(r.WireRecord("scores", "f32[N,N]", "", "i1 <= i0"),)
    )
    exp = node(16, "Exp", 11, name="soft.exp", rank=9.1, **square)
    total = node(
        17, "Reduce", 16, name="soft.sum", detail="sum over [1]", rank=9.2, fact="f32[N,1]"
    )
    ratio = node(18, "Div", 16, 17, name="soft.div", rank=9.3, **square)
    witness = (
        ("input", "ordinary; N = 3"),
        ("differs at", "y[0, 1]"),
        ("before", "0.25"),
        ("after", "1.5"),
    )
    steps = [
        step(
            change(einsum, reading(q, 10), reading(k, 10), removed=[2]),
            change(new_scores, reading(soft, 11), removed=[8]),
            pass_name="expand",
            rule="one-to-one",
            explanation="2 ops of the file each become one core op.",
            picture=r.TallyPicture((("MatMul", "EinSum", 1), ("Gemm", "EinSum", 1))),
            nodes=8,
            operations=900,
        ),
        step(
            change(exp, total, ratio, reading(y, 18), removed=[9]),
            pass_name="expand",
            rule="expand-op",
            explanation="Softmax soft is Exp, Reduce and Div in core ops.",
            subject="soft",
            picture=r.ExpansionPicture(
                "Softmax",
                ("f32[N,N]",),
                ("f32[N,N]",),
                (("Exp", "f32[N,N]"), ("Reduce sum over [1]", "f32[N,1]"), ("Div", "f32[N,N]")),
            ),
            finding=r.FindingRecord("close", "4 samples · largest error 1.2e-07"),
            nodes=10,
            operations=900,
        ),
        step(
            change(reading(add, 5, 5), removed=[6]),
            pass_name="push-split-down",
            rule="merge-equal",
            explanation="twin computes the same as tanh.",
            subject=twin.name,
            picture=r.CollapsePicture("Tanh", tanh.name, (twin.name,), (add.name,)),
            nodes=9,
            operations=830,
        ),
        step(
            change(
                *weights, new_q, new_k, reading(tanh, 14), new_scores_fed, removed=[1, 10, 3, 4]
            ),
            pass_name="push-slice-up",
            rule="fan-out-slices",
            explanation="The product is cut at 4, and each slice takes its own piece.",
            subject=product.name,
            picture=r.RulerPicture(
                product.name, 1, ("0", "4", "8"), (r.RulerBar("q", 0, 1), r.RulerBar("k", 1, 2))
            ),
            nodes=8,
            operations=830,
        ),
        step(
            change(demanded),
            pass_name="propagate-roi",
            rule="carry-region",
            explanation="Only i1 <= i0 of scores matters.",
            subject="scores",
            picture=r.RegionPicture(
                "scores", "f32[N,N]", "i1 <= i0", triangle(8), (("soft.exp", "i1 <= i0"),)
            ),
            finding=r.FindingRecord("masked", "overwriting the rest changes no output"),
            nodes=8,
            operations=830,
        ),
        step(
            change(reading(y, 11), removed=[16, 17, 18]),
            pass_name="mine",
            rule="drop-softmax",
            explanation="Softmax keeps the order, so it can go.",
            subject="soft.div",
            source=(__file__, drop_softmax.__code__.co_firstlineno),
            finding=r.FindingRecord("broken", "y[0, 1] was 0.25 and is 1.5", witness),
            nodes=5,
            operations=400,
        ),
        step(
            pass_name="mine",
            rule="explode",
            explanation="explode raised KeyError.",
            finding=r.FindingRecord(
                "unchecked", "", (), "Traceback (most recent call last):\nKeyError: 3"
            ),
            nodes=5,
            operations=400,
        ),
    ]
    return loaded, steps


LOADED, STEPS = _story()
PASSES = (("expand", ("expand-op",)), ("mine", ("drop-softmax", "explode")))


class ScriptedEngine:
    def __init__(self, send):
        self.send = send
        self.questions = []

    def run(self, plan):
        opening = m.Opened(PASSES, ("N",), ""), m.Nodes(LOADED), m.Loaded(8, 900)
        for message in (*opening, *STEPS, m.Finished("broken")):
            self.send(message)

    def answer(self, question):
        self.questions.append(question)
        match question:
            case m.ValuesOf():
                before = np.arange(48, dtype=np.float32).reshape(6, 8) / 48
                reply = Tensors(TensorSource("y", "N = 6"), before, np.tril(before)).comparison(
                    question.crop
                )
            case m.RegionOf():
                grid = triangle(dict(question.sizes).get("N", 8))
                reply = STEPS[4].picture._replace(grid=grid, stop="EinSum reads whole rows")
            case m.WhyNot():
                reply = m.Reasons((("drop-softmax", "it works across another axis"),), ())
            case _:
                reply = "Saved."
        self.send(m.Answered(question, reply))
