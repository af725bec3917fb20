"""Products of levels, and the standard's ops that round reals to a grid.

Levels and reals are converted by ONNX's two quantisers, so that passes know them by their traits.
"""

from __future__ import annotations

from string import ascii_uppercase

from ....builder import Builder
from ....dtypes import FLOAT32, FLOAT64, DType, is_float
from ....errors import FactError, Undetermined
from ....node import Wire
from ....ops import AddAxes, Broadcast, Reshape
from ..casts import saturating_cast
from ..op import PLAIN_SLIDING, Datum, Ints, Operand, Sliding, Wires, operation
from .arithmetic import clamp, log2, round_
from .convolutions import conv
from .linear import einsum
from .wiring import binary, onnx


def _parameters(b: Builder, x: Wire, axis: int, *given: Wire) -> list[Wire]:
    """All scalars, or all vectors along the axis."""
    flat = [each if each.fact.size != 1 else _scalar(b, each) for each in given]
    if all(each.fact.rank == 0 for each in flat):
        return flat
    shape = (x.fact.shape[axis],)
    return [each if each.fact.shape == shape else b.add(Broadcast(shape), each) for each in flat]


def _scalar(b: Builder, x: Wire) -> Wire:
    return b.add(Reshape(()), x) if x.fact.rank else x


def _beside(b: Builder, parameter: Wire, x: Wire, axis: int, dtype: DType) -> Wire:
    """Ready for `binary`, which lines shapes up on the left."""
    parameter = b.cast(parameter, dtype)
    leading = tuple(range(axis % x.fact.rank)) if parameter.fact.rank else ()
    return b.add(AddAxes(leading), parameter) if leading else parameter


def dequantize(
    b: Builder, x: Wire, scale: Wire, zero: Wire, axis: int = 0, real: DType = FLOAT32
) -> Wire:
    scale, zero = _parameters(b, x, axis, scale, zero)
    if real == FLOAT32 and x.fact.dtype.itemsize < 4:
        scale, zero = b.cast(scale, real), b.cast(zero, x.fact.dtype)
        return onnx(b, "DequantizeLinear", x, scale, zero, axis=axis)
    centered = binary(b, "sub", b.cast(x, real), _beside(b, zero, x, axis, real))
    return binary(b, "mul", centered, _beside(b, scale, x, axis, real))


def quantize(b: Builder, x: Wire, scale: Wire, zero: Wire, to: DType, axis: int = 0) -> Wire:
    scale, zero = _parameters(b, x, axis, scale, zero)
    if to.itemsize < 4:  # ONNX has no wider levels
        x, scale = b.cast(x, FLOAT32), b.cast(scale, FLOAT32)
        return onnx(b, "QuantizeLinear", x, scale, b.cast(zero, to), axis=axis)
    steps = b.unary("round", binary(b, "div", x, _beside(b, scale, x, axis, x.fact.dtype)))
    return saturating_cast(b, binary(b, "add", steps, _beside(b, zero, x, axis, x.fact.dtype)), to)


def _working(output: DType) -> DType:
    """A sum that is not narrowed again must be exact, and may pass 2²⁴."""
    return FLOAT32 if output.itemsize < 4 else FLOAT64


def _or(b: Builder, given: Wire | None, default: float) -> Wire:
    return given or b.const(default, FLOAT32)


@operation("tract_core_qconv")
def quantized_conv(
    b: Builder,
    input: Wire,
    filter: Wire,
    bias: Wire | None = None,
    sliding: Sliding = PLAIN_SLIDING,
    groups: int = 1,
    a0: Wire | None = None,
    a_scale: Wire | None = None,
    b0: Wire | None = None,
    b_scale: Wire | None = None,
    c0: Wire | None = None,
    c_scale: Wire | None = None,
    output_dt: Datum | None = None,
) -> Wire:
    """Here `a` is the filter and `b` the input. The bias is in the units of their product."""
    to = input.fact.dtype if output_dt is None else output_dt
    real = _working(to)
    a_scale, b_scale = (b.cast(_or(b, each, 1), real) for each in (a_scale, b_scale))
    x = dequantize(b, input, b_scale, _or(b, b0, 0), 1, real)
    weights = dequantize(b, filter, a_scale, _or(b, a0, 0), 0, real)
    if bias:
        flat = b.cast(b.add(Reshape((bias.fact.size,)), bias), real)
        bias = b.binary("mul", flat, b.binary("mul", a_scale, _scalar(b, b_scale)))
    y = conv(b, x, weights, bias, sliding, groups)
    return quantize(b, y, _or(b, c_scale, 1), _or(b, c0, 0), to, 1)


@operation("tract_core_einsum_q")
def quantized_einsum(
    b: Builder,
    inputs: Wires,
    expr: str,
    acc: Datum,
    output: Datum,
    bias: Wire | None = None,
    a0: Wire | None = None,
    a_scale: Wire | None = None,
    b0: Wire | None = None,
    b_scale: Wire | None = None,
    c0: Wire | None = None,
    c_scale: Wire | None = None,
) -> Wire:
    """The equation has nine operands: the two inputs, then the others in the order above."""
    left, _, result = "".join(expr.split()).partition("->")
    if len(letters := left.split(",")) != 9 or len(inputs) != 2:
        raise FactError(f"{expr!r} is not an equation for two tensors and seven parameters")
    real = _working(output)
    defaults = zip(
        (bias, a0, a_scale, b0, b_scale, c0, c_scale), (0, 0, 1, 0, 1, 0, 1), strict=True
    )
    given = [*inputs, *(_or(b, each, default) for each, default in defaults)]

    def axis_in(target: str, *slots: int) -> int:
        along = {c for k in slots if given[k].fact.size != 1 for c in letters[k]}
        if len(along) > 1 or not along <= set(target):
            raise Undetermined("its scales vary along more than one axis of their tensor")
        return target.index(along.pop()) if along else 0

    reals = [
        dequantize(b, given[k], given[at + 1], given[at], axis_in(letters[k], at, at + 1), real)
        for k, at in ((0, 3), (1, 5))
    ]
    y = einsum(b, reals, f"{letters[0]},{letters[1]}->{result}", real)
    if bias:  # in the units of the product
        factors = ",".join(letters[k] for k in (2, 4, 6))
        y = b.binary("add", y, einsum(b, given[2:7:2], f"{factors}->{result}", real))
    return quantize(b, y, given[8], given[7], output, axis_in(result, 7, 8))


@operation("tract_core_qmatmul")
def quantized_matmul(
    b: Builder,
    A: Wire,
    B: Wire,
    bias: Wire | None = None,
    axes: Ints = (),
    a0: Wire | None = None,
    a_scale: Wire | None = None,
    b0: Wire | None = None,
    b_scale: Wire | None = None,
    c0: Wire | None = None,
    c_scale: Wire | None = None,
    output_type: Datum | None = None,
) -> Wire:
    """An early form of the same. `axes` places m and k in A, k and n in B, m and n in C."""
    rank = A.fact.rank
    if len(axes) != 6 or not all(0 <= axis < rank for axis in axes) or output_type is None:
        raise FactError("it needs six axes and an output type")
    parameters = (bias, a0, a_scale, b0, b_scale, c0, c_scale)
    if any(each and each.fact.size != 1 for each in parameters):
        raise Undetermined("the axis of its bias or its scales is not known here")

    def spelled(pair: str, at: int) -> str:
        named, batch = dict(zip(axes[at : at + 2], pair, strict=True)), iter(ascii_uppercase)
        return "".join(named.get(axis) or next(batch, "") for axis in range(rank))

    expr = f"{spelled('mk', 0)},{spelled('kn', 2)},,,,,,,->{spelled('mn', 4)}"
    scalars = (each and _scalar(b, each) for each in parameters)
    return quantized_einsum(b, [A, B], expr, output_type, output_type, *scalars)


def level_range(bits: int, signed: bool, symmetric: bool) -> tuple[int, int]:
    """The lowest level and the highest."""
    if not 1 + signed <= bits <= 32:
        raise FactError(f"levels cannot have {bits} bits")
    highest = 2 ** (bits - signed) - 1
    return (symmetric - highest - 1 if signed else 0), highest


def _require_real(x: Wire) -> None:
    if not is_float(x.fact.dtype):
        raise Undetermined("what its integers stand for is not known here")


@operation("zero_point_linear_quantize")
def zero_point_grid(
    b: Builder,
    x: Operand,
    zero_point: Operand,
    scale: Operand,
    bits: int,
    signed: bool,
    symmetric: bool,
) -> Wire:
    _require_real(x)
    levels = binary(b, "add", round_(b, binary(b, "div", x, scale)), zero_point)
    ends = (b.const(end, x.fact.dtype) for end in level_range(bits, signed, symmetric))
    return binary(b, "mul", binary(b, "sub", clamp(b, levels, *ends), zero_point), scale)


@operation("min_max_linear_quantize", "linear_quantize")
def min_max_grid(
    b: Builder,
    x: Operand,
    min: Operand,
    max: Operand,
    bits: int,
    signed: bool = False,
    symmetric: bool = False,
) -> Wire:
    _require_real(x)
    lowest, highest = level_range(bits, signed, symmetric)
    steps, span = highest - lowest, binary(b, "sub", max, min)
    share = binary(b, "div", binary(b, "sub", clamp(b, x, min, max), min), span)
    share = b.binary("div", round_(b, b.binary("mul", share, steps)), steps)
    return binary(b, "add", binary(b, "mul", share, span), min)


@operation("logarithmic_quantize")
def logarithmic_grid(b: Builder, x: Operand, max: Operand, bits: int) -> Wire:
    _require_real(x)
    highest = b.unary("ceil", log2(b, max))
    lowest = b.binary("sub", highest, level_range(bits, False, False)[1])
    exponent = round_(b, clamp(b, log2(b, b.unary("abs", x)), lowest, highest))
    return binary(b, "mul", b.unary("sign", x), b.binary("pow", 2, exponent))
