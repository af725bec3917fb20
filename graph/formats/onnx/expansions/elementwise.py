"""Arithmetic, logic and casts."""

import re
from collections.abc import Callable

from ....builder import Builder
from ....node import Wire
from ....ops import Binary, Cast, Identity, Iff, Unary
from ....solver import Solver
from ..op import OnnxOp, expansion
from ..protos import dtype_of
from .one_to_one import one_to_one
from .rule_sets import Tensors, same_dtype, same_fact, same_shape


def _kind(op_type: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", op_type).lower()


def _operands_agree(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(inputs[-2].dtype, inputs[-1].dtype)


def _arithmetic(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    _operands_agree(s, op, inputs, outputs)
    s.equals(outputs[0].dtype, inputs[-1].dtype)


def _register(
    names: str, core: Callable[[str], Unary | Binary], rules: Callable[..., None]
) -> None:
    for op_type in names.split():
        one_to_one(op_type, core(_kind(op_type)), rules)


_register("Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp", Unary, same_fact)
_register("Floor Log Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh", Unary, same_fact)
_register("Softplus Sqrt Tan Tanh", Unary, same_fact)
_register("Add And BitwiseAnd BitwiseOr BitwiseXor Div Mul Or Sub Xor", Binary, _arithmetic)
_register("Equal Greater GreaterOrEqual Less LessOrEqual", Binary, _operands_agree)
one_to_one("Pow", Binary("pow"), same_dtype)
one_to_one("IsNaN", Unary("is_nan"), same_shape)
one_to_one("Identity", Identity(), same_fact)
one_to_one("Where", Iff(), _arithmetic)
one_to_one("Cast", lambda op: Cast(dtype_of(op["to"])), same_shape)


@expansion("CastLike", rules=same_shape)
def cast_like(b: Builder, op: OnnxOp, x: Wire, like: Wire) -> Wire:
    return b.add(Cast(like.fact.dtype), x)
