"""The one standard op with bodies that is no control flow. `onnx.reference` runs it as written."""

from typing import Any

from ...builder import Builder
from ...errors import InputError
from ...facts import Fact
from ...graph import Graph
from ...op import Context
from .op import OnnxOp
from .reference.standard import NoDefinition, definition, standard


@definition("FlexAttention", domain="ai.onnx.preview")
def flex_attention(context: Context, op: OnnxOp, *inputs: Any) -> tuple[Any, ...]:
    from onnx.reference import ReferenceEvaluator

    from .write import to_proto  # which a run that writes nothing need not import

    if not op.bodies:
        return standard(context, op, *inputs)
    b = Builder()
    sources = [b.source(f"x{slot}", Fact()) for slot in range(len(inputs))]
    graph = Graph(b.nodes, sources, {"y": b.add(op, *sources)})
    try:
        evaluator: Any = ReferenceEvaluator(to_proto(graph))
    except (InputError, RuntimeError) as error:
        raise NoDefinition from error
    return tuple(evaluator.run(None, {f"x{slot}": value for slot, value in enumerate(inputs)}))
