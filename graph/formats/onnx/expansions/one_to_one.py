"""The wrapper for file ops that are a core op under another name."""

from collections.abc import Callable

from ....builder import Builder
from ....expansion import Rules
from ....node import Wire
from ....op import Op
from ..op import OnnxOp, expansion


def one_to_one(op_type: str, core: Op | Callable[[OnnxOp], Op], rules: Rules) -> None:
    """`core` is the op, or makes it from the node's attributes."""

    @expansion(op_type, rules=rules)
    def _(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
        return b.add(core if isinstance(core, Op) else core(op), *inputs)
