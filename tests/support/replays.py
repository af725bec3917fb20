"""Replaying one model against another, and what must hold afterwards."""

from collections import Counter

import onnx

from patchstep.graph import load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.against import replay

from .text import proto


def named(text, opset=21):
    """A model whose nodes are called after their first outputs, also inside bodies."""

    def name(graph):
        for node in graph.node:
            node.name = node.output[0]
            for attribute in node.attribute:
                if attribute.type == attribute.GRAPH:
                    name(attribute.g)

    model = proto(text, opset)
    name(model.graph)
    return model


def outline(graph):
    """What two graphs share if they are one model under other names."""
    operations = Counter(node.op.label for node in graph.nodes if node.is_operation)
    return operations, [wire.name for wire in graph.inputs], list(graph.outputs)


def replayed(before, after):
    """The timeline, which is seen to end at the second model."""
    before, after = (m if isinstance(m, onnx.ModelProto) else named(m) for m in (before, after))
    timeline = Timeline(load(before), Sampling())
    replay(timeline, load(after, lenient=True))
    assert outline(timeline.graph) == outline(load(after, lenient=True))
    again = Timeline(timeline.graph.copy(), None)
    replay(again, load(after, lenient=True))
    assert [step.explanation for step in again.steps] == []
    return timeline


def blamed(timeline):
    """For each broken step, the operations that it removes."""
    return [
        set(step.removed_names) - {node.name for node in step.removed if not node.is_operation}
        for step in timeline.steps
        if step.verdict == "broken"
    ]
