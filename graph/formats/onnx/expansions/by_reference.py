"""The traits of ops that run on ONNX's reference, or that ONNX's own functions expand."""

from ....dtypes import Array
from ....facts import Fact
from ....op import Context
from ....traits import Purpose, Trait, Traits, Use, counting, moving
from ..op import OnnxOp, declare, kernel


def _loss(op: OnnxOp, scores: Fact, *_: Fact | None) -> Traits:
    return Traits(Trait.NEAR_ONE, (Use(1, Purpose.INDEX, scores.shape[1]),))


def _reversal(op: OnnxOp, x: Fact, lengths: Fact) -> Traits:
    return moving(Use(1, Purpose.LENGTH, x.shape[op["time_axis"]]))


declare("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss", traits=_loss)
declare("ReverseSequence", traits=_reversal)
declare("Shrink", traits=Traits(Trait.JUMPS))
declare("CenterCropPad", "DFT", "OneHot", traits=counting(1))
declare("Col2Im", traits=counting(1, 2))


@kernel(
    "BlackmanWindow", "HammingWindow", "HannWindow", traits=Traits(Trait.NEAR_ONE, counting(0).uses)
)
@kernel("AffineGrid", traits=counting(1))
def unexpanded(context: Context, op: OnnxOp, *inputs: Array) -> Array:
    """ONNX's function for a window loses digits, and that for a grid squeezes a batch of one."""
    return op.run_unwired(inputs, context)[0]
