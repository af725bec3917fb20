"""The one standard op with bodies that is no control flow. `onnx.reference` runs it as written."""

from typing import Any

from ...errors import InputError
from ...facts import Fact
from ...op import Context
from .op import OnnxOp
from .reference.standard import NoDefinition, definition, standard
from .write import single_node


@definition("FlexAttention", domain="ai.onnx.preview")
def flex_attention(context: Context, op: OnnxOp, *inputs: Any) -> tuple[Any, ...]:
    from onnx.reference import ReferenceEvaluator

    if not op.bodies:
        return standard(context, op, *inputs)
    try:
        evaluator: Any = ReferenceEvaluator(single_node(op, [Fact()] * len(inputs)))
    except (InputError, RuntimeError) as error:
        raise NoDefinition from error
    return tuple(evaluator.run(None, {f"x{slot}": value for slot, value in enumerate(inputs)}))
