"""The wrapper for file ops that are a core op under another name."""

from collections.abc import Callable

from ....builder import Builder
from ....dtypes import FLOAT32
from ....expansion import Rules
from ....facts import Fact
from ....node import Wire
from ....ops import Elementwise
from ....traits import Traits
from ..op import OnnxOp, expansion


def one_to_one(
    op_type: str, core: Elementwise | Callable[[OnnxOp], Elementwise], rules: Rules
) -> None:
    """`core` is the op, or makes it from the node's attributes."""

    def made(op: OnnxOp) -> Elementwise:
        return core if isinstance(core, Elementwise) else core(op)

    def traits(op: OnnxOp, *inputs: Fact) -> Traits:
        """Without the shapes, those of one element."""
        scalars = [Fact(fact.known_dtype or FLOAT32, ()) for fact in inputs]
        return made(op).traits(scalars, scalars[:1])

    @expansion(op_type, rules=rules, traits=traits)
    def _(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
        return b.add(made(op), *inputs)
