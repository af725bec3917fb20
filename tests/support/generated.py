"""Models from the product's generator, on which onnxruntime can judge to five digits."""

from functools import cache

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from patchstep.graph.bodies import nodes_within
from patchstep.graph.formats.onnx.write.model import to_proto
from patchstep.passes.instances.generator import _KINDS, Generator
from patchstep.passes.instances.mentions import Literals
from patchstep.passes.instances.motifs import MOTIFS
from patchstep.passes.instances.repertoire import single_op
from patchstep.passes.instances.steering import Hint
from patchstep.passes.instances.values import NOMINAL

from .oracle import REFUSED, random_inputs, session

NOMINAL_SIZES = dict.fromkeys("NMLKJ", NOMINAL)


def outputs_of(model):
    """None if onnxruntime does not run it."""
    try:
        return session(model).run(None, random_inputs(model, NOMINAL_SIZES))
    except (*REFUSED, runtime.NotImplemented, runtime.InvalidGraph):
        return None


def runs(model):
    return outputs_of(model) is not None


def random_model(seed, motifs=(), least=5, host=None, flat=False):
    """With at least so many operations, none random or in float16, and often those named.

    With `host`, the first part is one with bodies of that kind. If it is `flat`, none is.
    """
    like = {(0, "kind"): list(_KINDS).index(host)} if host else None
    generator = _generator(tuple(motifs))
    for attempt in range(1000):
        graph = generator.draw(seed * 1000 + attempt, like).graph
        if flat and any(node.op.bodies for node in graph.nodes):
            continue
        if not all(node.op.pure for node in graph.nodes if node.is_operation):
            continue
        dtypes = [x.fact.known_dtype for node in nodes_within(graph.nodes) for x in node.outputs]
        if graph.operation_count < least or any(x is not None and x == np.float16 for x in dtypes):
            continue
        outputs = outputs_of(model := to_proto(graph))
        if outputs and all(np.isfinite(each).all() for each in outputs):
            return model
    raise AssertionError("onnxruntime runs none of the graphs")


@cache
def _generator(motifs):
    patterns = [MOTIFS.get(name) or single_op(name) for name in motifs]
    return Generator(hints=[Hint(Literals(), pattern=each) for each in patterns])
