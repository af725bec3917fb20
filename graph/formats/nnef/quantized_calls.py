"""Invocations that read or write quantised tensors.

A quantised tensor is a wire of integer levels, whose quantiser only the reader knows. An operation
on it becomes the same operation on reals, between quantisers, as in ONNX's QDQ form. With entries
for `x` and `y` in `graph.quant`, `y = relu(x);` is DequantizeLinear, relu and QuantizeLinear.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...builder import Builder
from ...dtypes import FLOAT32, is_float, short_name
from ...node import Wire
from ...ops import Const, Identity, Reshape
from .arguments import NnefCall, as_datum, as_float, as_tensor
from .op import OPERATIONS, split_inputs
from .operations.arithmetic import clamp
from .quantizer import Quantizer, of_type_name
from .values import NnefValue

_TYPE_ARGUMENTS = ("to", "acc", "output", "output_dt", "output_type", "datum_type")
_ON_LEVELS = ("tract_core_qconv", "tract_core_qmatmul")
_INT32 = np.dtype(np.int32)


def with_plain_types(call: NnefCall) -> tuple[NnefCall, Quantizer | None]:
    """The call with "u8" for a type such as "QU8(Z:128 S:0.5)", and that type's quantiser."""
    for name in _TYPE_ARGUMENTS:
        if quantizer := of_type_name(call.arguments.get(name, "")):
            plain = call.arguments | {name: short_name(quantizer.dtype)}
            return replace(call, arguments=plain), quantizer
    return call, None


class QuantizedWires:
    """The quantiser of each wire that has one."""

    def __init__(self) -> None:
        self.quantizers: dict[Wire, Quantizer] = {}
        self._reals: dict[Wire, Wire] = {}
        self._unrounded: dict[Wire, Wire] = {}

    def read_by(self, call: NnefCall) -> list[Quantizer]:
        wires = split_inputs(call.arguments)[1] if self.quantizers else ()
        return [self.quantizers[wire] for wire in wires if wire in self.quantizers]

    def real(self, b: Builder, value: NnefValue) -> NnefValue:
        """The value with reals for all quantised tensors in it."""
        if isinstance(value, list | tuple):
            return type(value)([self.real(b, item) for item in value])
        return self._real(b, value) if isinstance(value, Wire) else value

    def _real(self, b: Builder, wire: Wire) -> Wire:
        if wire in self.quantizers and wire not in self._reals:
            self._reals[wire] = self.quantizers[wire].real(b, wire)
        return self._reals.get(wire, wire)

    def on_reals(self, b: Builder, call: NnefCall) -> NnefCall:
        return replace(call, arguments={k: self.real(b, x) for k, x in call.arguments.items()})

    def convert(self, b: Builder, wire: Wire, to: Quantizer, fresh: bool) -> Wire:
        """Reals are rounded, and plain integers taken for levels. Nothing else has a fresh wire."""
        if self.quantizers.get(wire) == to:
            return wire
        if wire in self.quantizers:  # one rounding is enough for a result
            wire = to.levels(b, (fresh and self._unrounded.get(wire)) or self._real(b, wire))
        elif is_float(wire.fact.dtype):
            wire = to.levels(b, wire)
        elif wire.fact.dtype != to.dtype:
            limits, wide = np.iinfo(to.dtype), b.cast(wire, np.dtype(np.int64))
            wire = b.cast(clamp(b, wide, b.const(limits.min), b.const(limits.max)), to.dtype)
        elif not fresh:
            wire = b.add(Identity(), wire)
        self.quantizers[wire] = to
        return wire

    def apply(
        self,
        b: Builder,
        call: NnefCall,
        for_tract: bool,
        add: Callable[[NnefCall], Sequence[Wire]],
    ) -> Sequence[Wire]:
        """The results of a known operation, whose node `add` makes."""
        read = self.read_by(call)
        types = [as_datum(call[name]) for name in ("to", "acc") if name in call.arguments]
        if not read or call.name in _ON_LEVELS or not all(map(is_float, types)):
            return add(call)
        results = add(self.on_reals(b, self._with_real_constants(b, call, read[0], for_tract)))
        if not for_tract or types or call.name in ("matmul", "linear"):
            return results
        # In tract a result has the type of its operand, and that of a convolution is whole.
        like = Quantizer(_INT32, (1,), (0,)) if call.name == "conv" else read[0]
        return [self._rounded(b, y, like) if is_float(y.fact.dtype) else y for y in results]

    def _rounded(self, b: Builder, y: Wire, like: Quantizer) -> Wire:
        levels = self.convert(b, y, like, fresh=True)
        self._unrounded[levels] = y
        return levels

    def _with_real_constants(
        self, b: Builder, call: NnefCall, first: Quantizer, for_tract: bool
    ) -> NnefCall:
        """Some plain arguments beside a quantised tensor are in its units."""
        arguments, parameters = dict(call.arguments), OPERATIONS[call.name].parameters
        if call.name == "conv" and "bias" in arguments:
            arguments["bias"] = self._bias(b, call, for_tract)
        elif for_tract and call.name == "pad":
            level = int(as_float(arguments.get("value", 0)))
            arguments["value"] = (level - first.zero[0]) * first.scale[0]
        elif for_tract and "x" in parameters:  # elementwise
            for name, value in call.arguments.items():
                if parameters[name].annotation == "Operand":
                    x = as_tensor(b, value)
                    if isinstance(x.node.op, Const) and is_float(x.fact.dtype):
                        arguments[name] = self.convert(b, x, first, fresh=True)
        return replace(call, arguments=arguments)

    def _bias(self, b: Builder, call: NnefCall, for_tract: bool) -> Wire:
        """One of plain integers, and in tract any, counts in the units of the product."""
        x, weights, bias = (as_tensor(b, call[name]) for name in ("input", "filter", "bias"))
        plain = bias not in self.quantizers and not is_float(bias.fact.dtype)
        if x not in self.quantizers or not (plain or for_tract):
            return bias
        scales = (self.quantizers[each].scale for each in (x, weights) if each in self.quantizers)
        unit = b.const(np.prod(np.broadcast_arrays(*scales), axis=0), FLOAT32)
        levels = b.add(Reshape((bias.fact.size,)), b.cast(bias, _INT32))
        return b.binary("mul", b.cast(levels, FLOAT32), unit)
