"""A node of an ONNX file, and the table of what each op type expands to."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ...axes import AxesMapping
from ...dtypes import FLOAT32, Array, DType
from ...errors import InputError, unknown_name
from ...expansion import Declared, Expansion, Kernel, Rules, Wiring
from ...facts import Fact
from ...op import Context, Unsettled
from ...requirements import Requirement
from ...symbolic import unknown_dim
from ...traits import Traits
from ...validity import Defect
from ..registering import F, registers
from . import reference, schemas, unsettled
from .node_validity import op_defect
from .schema_op import SchemaOp

W = TypeVar("W", bound=Wiring)

DEFAULT_OPSET = 21

EXPANSIONS: dict[tuple[str, str], Expansion] = {}
KERNELS: dict[tuple[str, str], Kernel] = {}
TRAITS: dict[tuple[str, str], Declared] = {}
FALLBACKS: list[Callable[[str, str, int], Expansion | None]] = []
"""Each finds an expansion by domain, op type and opset, for an op that is in neither table."""


def expansion(
    *op_types: str,
    rules: Rules | None = None,
    reads: tuple[int, ...] = (),
    traits: Declared | None = None,
    domain: str = "",
) -> Callable[[W], W]:
    """Register `wire(builder, op, *inputs)`. An optional input that is left out is None."""
    keys = [(domain, op_type) for op_type in op_types]
    return registers(EXPANSIONS, keys, lambda f: Expansion(f, rules, reads, traits or Traits()))


def declare(*op_types: str, traits: Declared) -> None:
    """For an op that runs on ONNX's reference, or that ONNX's function for it expands."""
    TRAITS.update((("", op_type), traits) for op_type in op_types)


def kernel(
    *op_types: str,
    facts: Callable[..., Fact | tuple[Fact, ...]] | None = None,
    axes: Callable[..., AxesMapping | None] | None = None,
    pure: bool = True,
    traits: Declared | None = None,
    requires: Callable[..., list[Requirement]] | None = None,
    define: Wiring | None = None,
    domain: str = "",
) -> Callable[[F], F]:
    """Register `run(context, op, *arrays)`. An optional input that is left out is None."""
    keys = [(domain, op_type) for op_type in op_types]
    return registers(
        KERNELS, keys, lambda f: Kernel(f, facts, axes, pure, traits or Traits(), requires, define)
    )


class OnnxOp(SchemaOp):
    """A node with its meaning: an expansion or a kernel, and a reference that judges them."""

    @property
    def expansion(self) -> Expansion | None:
        """Its own or, for an op with no kernel either, the function that ONNX defines it by."""
        own = EXPANSIONS.get((self.domain, self.op_type))
        if own or self.kernel or not self.pure:
            return own
        found = (find(self.domain, self.op_type, self.opset) for find in FALLBACKS)
        return next(filter(None, found), None)

    @property
    def kernel(self) -> Kernel | None:
        return KERNELS.get((self.domain, self.op_type))

    @property
    def declared_traits(self) -> Declared:
        return TRAITS.get((self.domain, self.op_type)) or super().declared_traits

    @property
    def undefined(self) -> bool:
        return not (self.signature or self.kernel or self.expansion)

    @property
    def pure(self) -> bool:
        """An op that nothing here knows may do anything."""
        if self.stream or schemas.is_random(self.op_type):
            return False
        if self.kernel:
            return self.kernel.pure
        return self.signature is not None or (self.domain, self.op_type) in EXPANSIONS

    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        if self.signature is None and self.kernel:  # a custom op is what its author's kernel says
            return self.taken(self.kernel.run(context, self, *self.arguments(inputs)))
        return reference.run(self, inputs, context)

    def quantizers(self, levels: DType, scale: DType) -> tuple["OnnxOp", "OnnxOp"]:
        layout = {k: v for k, v in self.attributes.items() if k in ("axis", "block_size")}
        usual = levels.kind in "iu" and levels.itemsize == 1 and scale == FLOAT32
        opset = 13 if usual and "block_size" not in layout else max(self.opset, DEFAULT_OPSET)
        return OnnxOp("QuantizeLinear", layout, opset), OnnxOp("DequantizeLinear", layout, opset)

    def defect(self, inputs: Sequence[Fact]) -> Defect | None:
        return None if self.bodies else op_defect(self, inputs)

    def unsettled(self, inputs: Sequence[Fact]) -> Unsettled | None:
        return unsettled.find(self, inputs)

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        facts = super().infer(inputs)
        why = unsettled.find(self, inputs)
        return [_undisputed(fact, why) for fact in facts] if why else facts


class MalformedOp(OnnxOp):
    """A node whose inputs or attributes are not those of its schema, so that it means nothing."""

    @property
    def signature(self) -> None:
        return None

    @property
    def expansion(self) -> None:
        return None

    @property
    def kernel(self) -> None:
        return None

    @property
    def declared_traits(self) -> Declared:
        return Traits()

    def reference(self, inputs: Sequence[Array], context: Context) -> None:
        return None

    def unsettled(self, inputs: Sequence[Fact]) -> None:
        return None

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return [Fact()] * self.outputs


def _undisputed(fact: Fact, why: Unsettled) -> Fact:
    """What holds on every reading, so that nothing below is folded on ours."""
    if why.rank or fact.known_shape is None:
        return Fact(fact.known_dtype)
    doubted = {axis % fact.rank for axis in why.axes}
    return fact.reshaped(unknown_dim() if k in doubted else d for k, d in enumerate(fact.shape))


def onnx_op(
    op_type: str, *, opset: int | None = None, domain: str = "", outputs: int = 1, **attributes: Any
) -> OnnxOp:
    """An op for a patch or a wiring to add. Raises InputError for a name that its schema lacks."""
    opset = opset or (1 if domain else DEFAULT_OPSET)
    check_names(op_type, domain, opset, attributes)
    plain = {name: _as_attribute(value) for name, value in attributes.items()}
    return OnnxOp(op_type, plain, opset, domain, outputs=outputs)


def check_names(op_type: str, domain: str, opset: int, attributes: Iterable[str]) -> None:
    if form := schemas.signature(domain, op_type, opset):
        for name in attributes:
            if name in form.attributes:
                continue
            if name in schemas.input_names(domain, op_type, opset):
                raise InputError(f"{name!r} is an input of {op_type} in opset {opset}")
            raise unknown_name(f"attribute of {op_type}", name, form.attributes)
    elif op_type in schemas.op_types(domain):
        raise InputError(f"opset {opset} has no {op_type}; give a later one with opset=")
    elif schemas.op_types(domain):  # any other domain is its owner's to fill
        known = {name for where, name in (*EXPANSIONS, *KERNELS) if where == domain}
        if op_type not in known:
            raise unknown_name("op", op_type, known | schemas.op_types(domain))


def _as_attribute(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_as_attribute, cast("Sequence[Any]", value)))
    plain: Any = cast("Any", value).item() if isinstance(value, np.generic) else value
    return int(plain) if isinstance(plain, bool) else plain
