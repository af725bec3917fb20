"""Loading an ONNX model as the nodes that its file has."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import onnx

from ...backward import infer_backward
from ...builder import Builder
from ...dtypes import Array
from ...errors import FactError, InputError
from ...facts import Fact
from ...graph import Graph
from ...names import Names
from ...node import Wire
from ...symbolic import Dim, Symbol, is_runtime, symbol, symbols_of, unknown_dim
from ...validity import InvalidModel
from .files import parse_file
from .functions import read_functions
from .header import OnnxHeader
from .least_sizes import NeverEmpty, note_least_sizes, note_needless_cases
from .model_file import OnnxFile
from .nodes import Environment, Scope, opsets_of, read_weights
from .op import OnnxOp
from .protos import check_text, fact_of, fixed_part, one_line
from .tensors import TensorReader


def read_onnx(source: Path | onnx.ModelProto, lenient: bool = False) -> Graph:
    path = source if isinstance(source, Path) else None
    try:
        model, left_out = parse_file(source) if isinstance(source, Path) else (source, {})
        tensors = TensorReader(path)
        if not model.HasField("graph"):
            raise InputError("it holds no graph: it is cut short, or not an ONNX model")
        weights = read_weights(model.graph, tensors, left_out)
        file = OnnxFile(model, weights, tensors)
        try:
            return _Reader(model, tensors, weights, file, lenient).read()
        except InputError as error:
            if lenient and file.defects():
                raise InvalidModel(str(error), file) from None
            raise
    except InputError as error:
        error.args = ((f"{path}: " if path else "") + one_line(str(error)),)
        raise error from None
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


class _Reader:
    def __init__(
        self,
        model: onnx.ModelProto,
        tensors: TensorReader,
        weights: Mapping[str, Array],
        file: OnnxFile,
        lenient: bool,
    ) -> None:
        self.proto = proto = model.graph
        if not proto.output:
            raise InputError("the model has no outputs")
        check_text(proto.name, *(value.name for value in (*proto.input, *proto.output)))
        functions = read_functions(model, tensors)
        self.environment = Environment(
            opsets_of(model.opset_import),
            tensors,
            functions,
            {},
            lenient=lenient,
            admits_malformed=lenient,
        )
        self.weights = weights
        # Until IR version 4 every weight had to be listed as an input, and was still a constant.
        self.inputs = [
            v for v in proto.input if model.ir_version >= 4 or v.name not in self.weights
        ]
        self.header = OnnxHeader.of_model(model, tensors.data_files, file)

    def read(self) -> Graph:
        unnamed: set[Symbol] = set()
        declared = self._input_facts({}, unnamed)
        graph = self._graph(declared)
        if unnamed or not all(fact.known for fact in declared.values()):
            outputs = {value.name: _declared(value) for value in self.proto.output}
            try:
                learned = infer_backward(graph, outputs, unnamed)
            except FactError as error:
                if self.environment.lenient:
                    return graph
                raise InputError(str(error)) from None
            sharper = self._input_facts(learned, set())
            if not all(fact.same_as(declared[name]) for name, fact in sharper.items()):
                return self._graph(sharper)
        return graph

    def _input_facts(self, learned: Mapping[str, Fact], unnamed: set[Symbol]) -> dict[str, Fact]:
        """Each axis that is left open gets a symbol of its own, which is added to `unnamed`."""
        facts: dict[str, Fact] = {}
        for value in self.inputs:
            if value.name in facts:
                raise InputError(f"there are two inputs called {value.name!r}")
            facts[value.name] = learned.get(value.name) or _declared(value)
        names: Names[None] = Names()
        for each in symbols_of(dim for fact in facts.values() for dim in fact.known_shape or ()):
            names.take(each.name, None)
        for name, fact in facts.items():
            if fact.known_shape:
                dims = list(fact.shape)
                for axis in (axis for axis, dim in enumerate(fact.shape) if is_runtime(dim)):
                    dims[axis] = fresh = symbol(names.take(f"{name}_{axis}", None))
                    unnamed.add(fresh)
                facts[name] = fact.reshaped(dims)
        return facts

    def _graph(self, facts: Mapping[str, Fact], use_value_info: bool = True) -> Graph:
        builder = Builder()
        wires = {name: self._source(builder, name, fact) for name, fact in facts.items()}
        inputs = list(wires.values())
        for name, array in self.weights.items():
            if name not in wires:
                wires[name] = builder.const(array, name=name)
        scope = _HintedScope(self.environment, builder, wires, self.proto, use_value_info)
        try:
            scope.read_nodes(self.proto.node)
            outputs = {value.name: self._output(scope, value) for value in self.proto.output}
            graph = Graph(builder.nodes, inputs, outputs, self.proto.name, self.header)
            note_needless_cases(graph)
        except NeverEmpty as news:
            return self._graph(news.applied_to(facts), use_value_info)
        except InputError:
            if use_value_info and scope.took_hints:
                return self._graph(facts, use_value_info=False)
            raise
        return graph

    def _source(self, builder: Builder, name: str, fact: Fact) -> Wire:
        default = self.weights.get(name)
        if default is not None and fact.contradicts(given := Fact(default.dtype, default.shape)):
            raise InputError(f"the input {name!r} is declared {fact}, but its default is {given}")
        return builder.source(name, fact, default)

    def _output(self, scope: Scope, value: onnx.ValueInfoProto) -> Wire:
        wire = scope.wire(value.name, "the model's output")
        if (
            wire.fact.contradicts(fixed_part(value.type, wire.fact))
            and not self.environment.lenient
        ):
            raise InputError(
                f"the output {value.name!r} is declared {_declared(value)}, "
                f"but the {wire.node.op.label} node {wire.node.name!r} gives {wire.fact}"
            )
        return wire


def _declared(value: onnx.ValueInfoProto) -> Fact:
    return fact_of(value.type, lambda _, name: symbol(name) if name else unknown_dim())


class _HintedScope(Scope):
    """Where inference is at a loss, takes the file's word, as far as a stale one does no harm."""

    def __init__(
        self,
        environment: Environment,
        builder: Builder,
        wires: Mapping[str, Wire],
        proto: onnx.GraphProto,
        use_value_info: bool,
    ) -> None:
        super().__init__(environment, builder, wires)
        self._declarations = (proto.value_info if use_value_info else ()), proto.output
        self._symbols = symbols_of(
            d for wire in wires.values() for d in wire.fact.known_shape or ()
        )
        self.took_hints = False

    @cached_property
    def _hints(self) -> dict[str, onnx.ValueInfoProto]:
        return {value.name: value for values in self._declarations for value in values}

    def sharpen(self, op: OnnxOp, outputs: Sequence[str], facts: Sequence[Fact]) -> Sequence[Fact]:
        note_least_sizes(op, facts)
        return [
            fact
            if fact.known or fact.items is not None or name not in self._hints
            else self._with_hint(op, fact, _declared(self._hints[name]))
            for name, fact in zip(outputs, facts, strict=False)
        ]

    def _with_hint(self, op: OnnxOp, fact: Fact, hint: Fact) -> Fact:
        if fact.contradicts(hint):
            return fact
        self.took_hints = True
        dtype = hint.known_dtype if fact.known_dtype is None else fact.dtype
        rank_may_vary = op.bodies or op.op_type == "Squeeze"
        if fact.known_shape is not None or hint.known_shape is None or rank_may_vary:
            return Fact(dtype, fact.known_shape)
        # Only for an op that nothing here knows are the lengths taken too. A hint that names none
        # of the model's symbols may date from before its inputs were made dynamic.
        current = not self._symbols or any(dim in self._symbols for dim in hint.shape)
        trusted = current and op.signature is None and op.expansion is None

        def length(dim: Dim) -> Dim:
            known = isinstance(dim, int) or dim in self._symbols
            return dim if trusted and known else unknown_dim()

        return Fact(dtype, map(length, hint.shape))
