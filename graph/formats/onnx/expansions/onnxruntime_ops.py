"""The fused ops that onnxruntime's optimizer emits, as the standard ops that they stand for.

They have no schema in the `onnx` package, so the defaults of their attributes are given here.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ....builder import Builder
from ....dtypes import FLOAT32, Array, widened
from ....errors import FactError, Undetermined, Unsupported
from ....evaluator import run_nodes, schedule
from ....expansion import Wired
from ....facts import Fact, Outline
from ....lowering.activations import swish
from ....lowering.products import plus
from ....lowering.reductions import over_root_mean_square
from ....node import Wire
from ....op import Context
from ....traits import Purpose, Traits, Use
from ..op import DEFAULT_OPSET, OnnxOp, W, expansion, kernel, onnx_op
from .rule_sets import same_dtype, same_fact

DOMAIN = "com.microsoft"

# The attributes of an activation, in the order in which a fused op lists their values.
_PARAMETERS = {
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    "Selu": ("alpha", "gamma"),
    "ThresholdedRelu": ("alpha",),
}
_PLAIN_ACTIVATIONS = ("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")


def defined_by_wiring(
    *op_types: str, mask: int | None = None, trim: Callable[..., Sequence[Any]] | None = None
) -> Callable[[W], W]:
    """Register a wiring that only gives facts and values. The op stays whole, and fast.

    `mask` is the input that holds flags, unless it is a vector of lengths. `trim(op, *arrays)`
    gives smaller inputs with the same results, for a run that needs only a part of a table.
    """

    def register(wire: W) -> W:
        def wired(b: Builder, op: OnnxOp, inputs: Sequence[Wire | None]) -> Sequence[Wire]:
            result = wire(b, op, *inputs)
            return [result] if isinstance(result, Wire) else result

        def outlined(op: OnnxOp, inputs: Sequence[Fact | None]) -> Wired:
            b = Builder()
            sources = [b.source("x", Fact(x.dtype, x.shape) if x else Fact()) for x in inputs]
            outputs = wired(b, op, [x and wire for x, wire in zip(inputs, sources, strict=True)])
            return Wired(sources, schedule(outputs, set(sources)), outputs)

        def facts(op: OnnxOp, *inputs: Fact | None) -> tuple[Fact, ...]:
            return tuple(y.fact for y in outlined(op, inputs).outputs)

        def traits(op: OnnxOp, *inputs: Fact | None) -> Traits:
            found = outlined(op, inputs).traits
            flags = (k for k, x in enumerate(inputs) if k == mask and x and x.rank > 1)
            return replace(found, uses=(*found.uses, *(Use(k, Purpose.MASK) for k in flags)))

        @lru_cache(maxsize=64)
        def runnable(op: OnnxOp, outline: Outline, wide: bool) -> Wired:
            """The layers of a model share it: wiring takes longer than a small run."""
            b = Builder(wide=wide)
            given = [b.source("x", x) if x.known else None for x in outline.facts]
            outputs = wired(b, op, given)
            if any(x and x.fact.dtype == np.float16 for x in given):  # rounded once, at the end
                exact = wired(b, op, [x and _unless_half(b, x) for x in given])
                outputs = [b.cast(y, z.fact.dtype) for y, z in zip(exact, outputs, strict=True)]
            sources, outputs = [*filter(None, given)], outputs[: op.outputs]
            return Wired(sources, schedule(outputs, set(sources)), outputs)

        def run(context: Context, op: OnnxOp, *inputs: Array | None) -> tuple[Array, ...]:
            arrays = trim(op, *inputs) if trim else inputs
            try:
                found = runnable(op, Outline(map(_for_wiring, arrays)), context.wide)
            except Undetermined as error:
                raise Unsupported(str(error)) from None
            present = (widened(x) if context.wide else x for x in arrays if x is not None)
            values = dict(zip(found.inputs, present, strict=True))
            return tuple(run_nodes(found.nodes, found.outputs, values, context))

        kernel(*op_types, facts=facts, traits=traits, define=wire, domain=DOMAIN)(run)
        return wire

    return register


def used_rows(indices: Array, axis: int, *tables: Array) -> list[Array]:
    """New indices, and the tables with only the rows that they read."""
    rows, places = np.unique(indices, return_inverse=True)
    return [places.astype(indices.dtype), *(table.take(rows, axis) for table in tables)]


def _for_wiring(x: Array | None) -> Fact:
    """With the values of what may be a length."""
    if x is None:
        return Fact()
    return Fact.of(x) if x.dtype.name in ("int32", "int64") else Fact(x.dtype, x.shape)


def _unless_half(b: Builder, x: Wire) -> Wire:
    return b.cast(x, FLOAT32) if x.fact.dtype == np.float16 else x


def standard(b: Builder, op_type: str, *inputs: Wire | None, **attributes: Any) -> Wire:
    """The attributes come from a file, and may include some that only onnxruntime's op has."""
    opset = attributes.pop("opset", DEFAULT_OPSET)
    return b.add(OnnxOp(op_type, attributes, opset), *filter(None, inputs))


def refuse_form(op: OnnxOp, inputs: Sequence[object], *attributes: str) -> None:
    """Raises Undetermined if one of these inputs is given, or one of these attributes is set."""
    if any(each is not None for each in inputs) or any(map(op.get, attributes)):
        raise Undetermined(f"this form of {op.label} is not known here")


def _plain_attributes(op: OnnxOp) -> dict[str, Any]:
    return {k: value for k, value in op.attributes.items() if not k.startswith("activation")}


def _activate(b: Builder, x: Wire, kind: str, parameters: dict[str, float]) -> Wire:
    if kind not in _PARAMETERS and kind not in _PLAIN_ACTIVATIONS:
        raise Undetermined(f"the activation {kind!r} is not known here")
    own = {name: parameters[name] for name in _PARAMETERS.get(kind, ()) if name in parameters}
    return standard(b, kind, x, **own)


@expansion("FusedConv", rules=same_dtype, domain=DOMAIN)
def fused_conv(
    b: Builder, op: OnnxOp, x: Wire, weights: Wire, bias: Wire | None = None, z: Wire | None = None
) -> Wire:
    y = plus(b, standard(b, "Conv", x, weights, bias, **_plain_attributes(op)), z)
    kind, values = op.get("activation"), op.get("activation_params", ())
    if kind == "Clip":
        return standard(b, "Clip", y, *(b.const(value, y.fact.dtype) for value in values))
    named = dict(zip(_PARAMETERS.get(kind, ()), values, strict=False))
    return _activate(b, y, kind, named) if kind else y


@expansion("FusedGemm", rules=same_dtype, domain=DOMAIN)
def fused_gemm(b: Builder, op: OnnxOp, left: Wire, right: Wire, bias: Wire | None = None) -> Wire:
    y = standard(b, "Gemm", left, right, bias, **_plain_attributes(op))
    prefix = "activation_"
    named = {k.removeprefix(prefix): v for k, v in op.attributes.items() if k.startswith(prefix)}
    return _activate(b, y, op["activation"], named) if op.get("activation") else y


@expansion("FusedMatMul", rules=same_dtype, domain=DOMAIN)
def fused_matmul(b: Builder, op: OnnxOp, left: Wire, right: Wire) -> Wire:
    """`transBatch` moves the first axis to just before the last; `trans` then swaps those two."""

    def operand(x: Wire, side: str) -> Wire:
        axes = list(range(x.fact.rank))
        if op.get(f"transBatch{side}"):
            if len(axes) < 3:
                raise FactError(f"transBatch{side} needs at least three axes")
            axes.insert(-1, axes.pop(0))
        if op.get(f"trans{side}"):
            axes[-2:] = axes[-2:][::-1]
        return x if axes == sorted(axes) else standard(b, "Transpose", x, perm=tuple(axes))

    product = standard(b, "MatMul", operand(left, "A"), operand(right, "B"))
    return product if op.get("alpha", 1) == 1 else b.binary("mul", product, op["alpha"])


@expansion("Gelu", "BiasGelu", "FastGelu", rules=same_fact, domain=DOMAIN)
def gelu(b: Builder, op: OnnxOp, x: Wire, bias: Wire | None = None) -> Wire:
    approximate = "tanh" if op.op_type == "FastGelu" else "none"
    return standard(b, "Gelu", plus(b, x, bias), approximate=approximate)


@expansion("QuickGelu", rules=same_fact, domain=DOMAIN)
def quick_gelu(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return swish(b, x, op.get("alpha", 1.702))


def _simplified(b: Builder, x: Wire, scale: Wire, axis: int, epsilon: float) -> tuple[Wire, Wire]:
    """The result, and the inverse of the root mean square."""
    over = tuple(range(axis % x.fact.rank, x.fact.rank))
    normal, root = over_root_mean_square(b, x, over, epsilon)
    scaled = b.binary("mul", b.cast(normal, scale.fact.dtype), scale)
    return scaled, b.cast(b.unary("reciprocal", root), FLOAT32)


@expansion("SimplifiedLayerNormalization")
def simplified_layer_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire) -> list[Wire]:
    """onnxruntime puts this one in the standard domain."""
    return [*_simplified(b, x, scale, op.get("axis", -1), op.get("epsilon", 1e-5))][: op.outputs]


@expansion("SkipLayerNormalization", rules=same_dtype, domain=DOMAIN)
def skip_layer_norm(
    b: Builder,
    op: OnnxOp,
    x: Wire,
    skip: Wire,
    scale: Wire,
    shift: Wire | None = None,
    bias: Wire | None = None,
) -> list[Wire]:
    total = plus(b, b.binary("add", x, skip), bias)
    norm = onnx_op("LayerNormalization", outputs=3, epsilon=op.get("epsilon", 1e-12))
    return [*b.add_node(norm, [total, scale, *filter(None, [shift])]).outputs, total][: op.outputs]


@expansion("SkipSimplifiedLayerNormalization", rules=same_dtype, domain=DOMAIN)
def skip_simplified_layer_norm(
    b: Builder, op: OnnxOp, x: Wire, skip: Wire, scale: Wire, bias: Wire | None = None
) -> list[Wire]:
    total = plus(b, b.binary("add", x, skip), bias)
    result, inverse = _simplified(b, total, scale, -1, op.get("epsilon", 1e-12))
    mean = b.binary("mul", inverse, 0)  # none is subtracted
    return [result, mean, inverse, total][: op.outputs]
