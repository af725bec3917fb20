"""Arithmetic, logic and casts."""

import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from ....builder import Builder
from ....dtypes import BOOL, FLOAT32, DType, accumulator
from ....errors import Undetermined
from ....expansion import Rules
from ....facts import Fact
from ....lowering.activations import is_inf
from ....node import Wire
from ....ops import Binary, Cast, Elementwise, Identity, Iff, Unary
from ....solver import Solver
from ....traits import Purpose, Trait, Traits, Use
from ..op import OnnxOp, expansion
from ..tensors import dtype_of
from .rule_sets import (
    Tensors,
    all_of,
    broadcasts,
    gives_bool,
    one_dtype,
    same_dtype,
    same_fact,
    same_shape,
)


def _operands_agree(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(inputs[0].dtype, inputs[1].dtype)


def _chooses(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(inputs[0].dtype, BOOL)
    one_dtype(s, op, inputs[1:], outputs)


def _casts(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_shape(s, op, inputs, outputs)
    s.equals(outputs[0].dtype, inputs[1].dtype if inputs[1:] else dtype_of(op["to"]))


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


def _register(names: str, core: type[Unary | Binary], rules: Rules) -> None:
    for op_type in names.split():
        one_to_one(op_type, core(re.sub("(?<=.)([A-Z])", r"_\1", op_type).lower()), rules)


_arithmetic = all_of(one_dtype, broadcasts)
_comparison = all_of(_operands_agree, gives_bool, broadcasts)

_register("Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp", Unary, same_fact)
_register("Floor Log Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh", Unary, same_fact)
_register("Softplus Sqrt Tan Tanh", Unary, same_fact)
_register("Add And BitwiseAnd BitwiseOr BitwiseXor Div Mul Or Sub Xor", Binary, _arithmetic)
_register("Equal Greater GreaterOrEqual Less LessOrEqual", Binary, _comparison)
one_to_one("Pow", Binary("pow"), all_of(same_dtype, broadcasts))
one_to_one("Mod", lambda op: Binary("fmod" if op["fmod"] else "mod"), _arithmetic)
one_to_one("BitShift", lambda op: Binary(f"shift_{op['direction'].lower()}"), _arithmetic)
one_to_one("IsNaN", Unary("is_nan"), all_of(same_shape, gives_bool))
one_to_one("Identity", Identity(), same_fact)
one_to_one("Where", Iff(), all_of(_chooses, broadcasts))


@expansion("Max", "Min", "Sum", "Mean", rules=_arithmetic)
def variadic(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    if len(inputs) == 1:
        return b.add(Identity(), *inputs)
    dtype = inputs[0].fact.dtype
    kind = {"Max": "max", "Min": "min"}.get(op.op_type, "add")
    if kind == "add":
        inputs = tuple(b.cast(x, accumulator(dtype)) for x in inputs)
    total = reduce(lambda left, right: b.binary(kind, left, right), inputs)
    return b.cast(b.binary("div", total, len(inputs)) if op.op_type == "Mean" else total, dtype)


@expansion("Clip", rules=same_fact)
def clip(
    b: Builder, op: OnnxOp, x: Wire, low: Wire | None = None, high: Wire | None = None
) -> Wire:
    """The bounds are attributes before opset 11. Where they cross, the upper one wins."""
    clipped = x
    for kind, bound in (("max", low or op.get("min")), ("min", high or op.get("max"))):
        if bound is not None:
            with np.errstate(over="ignore"):  # the default bounds are past float16's
                clipped = b.binary(kind, clipped, bound)
    return b.add(Identity(), x) if clipped is x else clipped


def _plain(dtype: DType) -> bool:
    return (dtype.type.__module__ == "numpy" and dtype.kind in "biuf") or dtype.name == "bfloat16"


_CONVERTING = Traits(Trait.CONVERTS, (Use(0, Purpose.CARRIED), Use(1, Purpose.MEASURED)))


@expansion("Cast", "CastLike", rules=_casts, traits=_CONVERTING)
def cast(b: Builder, op: OnnxOp, x: Wire, like: Wire | None = None) -> Wire:
    to = like.fact.dtype if like else dtype_of(op["to"])
    if not _plain(to) or not _plain(x.fact.dtype):
        raise Undetermined("strings and types of 8 bits or fewer convert by rules of their own")
    return b.add(Cast(to), x)


@expansion("IsInf", rules=all_of(same_shape, gives_bool), traits=Traits(Trait.FINDS_NAN))
def infinite(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return is_inf(b, x, bool(op["detect_positive"]), bool(op["detect_negative"]))
