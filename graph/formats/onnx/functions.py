"""Functions as expansions: a model's own, and those by which ONNX defines its composite ops.

A function is expanded by reading its nodes as a model's are read, with the call's inputs and
attributes put in. ONNX defines Mish by `Mul(x, Tanh(Softplus(x)))`, so a Mish node would expand to
these three file ops, and each of them then by its own expansion.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx

from ...bodies import unsettled_inside
from ...builder import Builder
from ...dtypes import Array, accumulator
from ...errors import CONFLICTS, FactError, InputError, Undetermined
from ...evaluator import run_nodes
from ...expansion import Expansion, run_by_reference
from ...facts import Fact
from ...node import Wire
from ...op import Context, Unsettled
from ...ops import Identity
from . import schemas
from .external_data import take_in
from .nodes import MAX_NESTING, Environment, Scope, bodies_of, domain_of, opsets_of
from .op import FALLBACKS, OnnxOp
from .protos import attribute_value, check_text, type_of
from .schema_op import conflict, node_proto
from .tensors import TensorReader
from .unsettled import CONDITIONS

MAX_INLINED_NODES = 200_000
"""The most nodes that a model's calls may stand for, together."""

FunctionId = tuple[str, str, str]  # domain, name, overload


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    proto: onnx.FunctionProto
    opsets: Mapping[str, int]
    callees: Mapping[FunctionId, Function] = dataclasses.field(
        default_factory=dict[FunctionId, "Function"]
    )

    @cached_property
    def key(self) -> Hashable:
        return self.proto.SerializeToString(), tuple(each.key for each in self.callees.values())

    @cached_property
    def with_callees(self) -> Sequence[Function]:
        inner = (each for callee in self.callees.values() for each in callee.with_callees)
        return list(dict.fromkeys([self, *inner]))

    @cached_property
    def size(self) -> int:
        return inlined_size(self.proto.node, self.callees)

    @cached_property
    def depth(self) -> int:
        return 1 + max((callee.depth for callee in self.callees.values()), default=0)

    @cached_property
    def pure(self) -> bool:
        """Dropout counts as random here, since its mode may come from the caller."""

        def is_pure(node: onnx.NodeProto) -> bool:
            if callee := self.callees.get(called(node)):
                return callee.pure
            domain = domain_of(node.domain)
            op = OnnxOp(node.op_type, {}, self.opsets.get(domain, 1), domain)
            return op.pure and not (node.op_type == "Dropout" and len(node.input) > 2)

        return all(map(is_pure, _all_nodes(self.proto.node)))

    @cached_property
    def may_be_unsettled(self) -> bool:
        nodes = (node for each in self.with_callees for node in _all_nodes(each.proto.node))
        return any(node.op_type in CONDITIONS for node in nodes)

    def __call__(self, op: OnnxOp, stream: str) -> FunctionCall:
        plain = op.op_type, op.attributes, op.opset, op.domain, op.absent_inputs, op.outputs
        return FunctionCall(*plain, "" if self.pure else stream, function=self)

    @cached_property
    def expansion(self) -> Expansion:
        """It adds the function's nodes as file ops, which have expansions in their turn."""

        def wire(builder: Builder, op: OnnxOp, *inputs: Wire | None) -> list[Wire]:
            try:
                return self._read(builder, op, inputs)
            except InputError as error:
                raise FactError(f"in its function, {error}") from None

        return Expansion(wire)

    def _read(self, builder: Builder, op: OnnxOp, inputs: Sequence[Wire | None]) -> list[Wire]:
        proto = self.proto
        if len(inputs) > len(proto.input) or op.outputs > len(proto.output):
            raise FactError(
                f"the function has {len(proto.input)} inputs and {len(proto.output)} outputs"
            )
        defaults = {each.name: attribute_value(each) for each in proto.attribute_proto}
        arguments = defaults | schemas.defaults(op.domain, op.op_type, op.opset) | op.attributes
        given = {name: wire for name, wire in zip(proto.input, inputs, strict=False) if wire}
        environment = Environment(
            self.opsets,
            TensorReader(),
            self.callees,
            arguments,
            left_out=frozenset(proto.input).difference(given),
            stream=op.stream and f"{op.stream}.",
        )
        scope = Scope(environment, builder, given)
        scope.read_nodes(proto.node)
        outputs = [scope.wire(name, "the function's output") for name in proto.output[: op.outputs]]
        return [builder.add(Identity(), wire) if wire in inputs else wire for wire in outputs]


class FunctionCall(OnnxOp):
    """A node that calls one of the model's own functions."""

    function: Function = dataclasses.field(kw_only=True)

    @property
    def expansion(self) -> Expansion:
        return self.function.expansion

    @property
    def kernel(self) -> None:
        return None

    @property
    def pure(self) -> bool:
        return self.function.pure

    @cached_property
    def key(self) -> Hashable:
        return super().key, self.function.key

    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        """The function's nodes, each by its own reference."""
        facts = [Fact(getattr(x, "dtype", None), getattr(x, "shape", None)) for x in inputs]
        wired = self.wire_alone(facts)
        values = dict(zip(wired.inputs, inputs, strict=True))
        return run_nodes(wired.nodes, wired.outputs, values, context, run=run_by_reference)

    def unsettled(self, inputs: Sequence[Fact]) -> Unsettled | None:
        if self.function.may_be_unsettled:
            with suppress(Undetermined, *CONFLICTS):
                wired = self.wire_alone(inputs)
                return unsettled_inside(wired.nodes, wired.outputs)
        return None


@cache
def standard_expansion(domain: str, op_type: str, opset: int) -> Expansion | None:
    schema: Any = schemas.schema(domain, op_type, opset)
    if domain or not (schema and (schema.has_function or schema.has_context_dependent_function)):
        return None
    fixed = schema.function_opset_versions
    versions = [*fixed, *schema.context_dependent_function_opset_versions]
    version = max((each for each in versions if each <= opset), default=min(versions))
    if version in fixed:
        return _standard(schema.get_function_with_opset_version(version), version).expansion

    def wire(builder: Builder, op: OnnxOp, *inputs: Wire | None) -> Wire | Sequence[Wire]:
        """The body depends on the attributes, and on the inputs' dtypes and ranks."""
        if not all(wire.fact.known for wire in inputs if wire):
            raise Undetermined("its function depends on a dtype or a rank that is not known")
        names = [f"x{slot}" for slot, wire in enumerate(inputs) if wire]
        node = node_proto(op, names, [f"y{slot}" for slot in range(op.outputs)])
        types = [type_of(wire.fact if wire else Fact()).SerializeToString() for wire in inputs]
        try:
            encoded = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except onnx.shape_inference.InferenceError as error:
            raise conflict(error) from None
        if not encoded:
            raise Undetermined("ONNX has no function for it with these attributes")
        function, dtypes = _standard(encoded, version), (x.fact.dtype for x in inputs[:1] if x)
        sums = any(node.op_type.startswith("Reduce") for node in function.proto.node)
        if sums and any(accumulator(dtype) != dtype for dtype in dtypes):
            raise Undetermined("ONNX's function for it would sum in 16 bits, and overflow")
        return function.expansion.wire(builder, op, *inputs)

    return Expansion(wire)


FALLBACKS.append(standard_expansion)


@lru_cache(maxsize=256)
def _standard(encoded: bytes, opset: int) -> Function:
    proto = onnx.FunctionProto.FromString(encoded)
    return Function(proto, {"": opset} | opsets_of(proto.opset_import))


def read_functions(model: onnx.ModelProto, tensors: TensorReader) -> dict[FunctionId, Function]:
    protos: dict[FunctionId, onnx.FunctionProto] = {}
    for proto in model.functions:
        check_text(proto.domain, proto.name, proto.overload, *proto.input, *proto.output)
        protos[function_id(proto)] = proto
    calls = {
        name: [each for each in map(called, _all_nodes(proto.node)) if each in protos]
        for name, proto in protos.items()
    }
    try:
        order = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise InputError(f"the function {error.args[1][0][1]!r} calls itself") from None
    functions: dict[FunctionId, Function] = {}
    for name in order:
        opsets = opsets_of(model.opset_import) | opsets_of(protos[name].opset_import)
        callees = {callee: functions[callee] for callee in calls[name]}
        functions[name] = Function(deepcopy(protos[name]), opsets, callees)  # frees the model
        take_in(functions[name].proto, tensors)
        if functions[name].depth > MAX_NESTING:
            raise InputError(f"the function {name[1]!r} nests calls more than {MAX_NESTING} deep")
    if functions and inlined_size(model.graph.node, functions) > MAX_INLINED_NODES:
        raise InputError(f"its functions stand for more than {MAX_INLINED_NODES:,} nodes")
    return functions


def inlined_size(nodes: Iterable[onnx.NodeProto], functions: Mapping[FunctionId, Function]) -> int:
    callees = (functions.get(called(node)) for node in _all_nodes(nodes))
    return sum(function.size if function else 1 for function in callees)


def function_id(proto: onnx.FunctionProto) -> FunctionId:
    return domain_of(proto.domain), proto.name, proto.overload


def called(node: onnx.NodeProto) -> FunctionId:
    return domain_of(node.domain), node.op_type, node.overload


def _all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for body in bodies_of(node):
            yield from _all_nodes(body.node)
