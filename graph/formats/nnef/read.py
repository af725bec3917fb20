"""Loading an NNEF model as the invocations that its file has, with its own fragments inlined."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...builder import Builder
from ...dtypes import FLOAT32, Array
from ...errors import FactError, InputError, Undetermined
from ...facts import Fact, show_dims
from ...graph import Graph
from ...node import Wire
from ...ops import Reshape, Source
from ...symbolic import Dim
from . import scan, syntax
from .arguments import (
    NnefCall,
    as_datum,
    as_items,
    as_shape,
    as_string,
    as_tensor,
    convert,
    generic_dtype,
)
from .container import QUANTIZATION_FILE, Container, open_container
from .draft import GraphDraft
from .interpreter import Budget, Interpreter, Variables
from .op import OPERATIONS, NnefOp, Opaque, split_inputs
from .operations.shapes import checked_shape
from .operations.wiring import onnx
from .parser import parse_document, parse_quantization
from .quantized_calls import with_plain_types
from .quantizer import Quantizer, of_entry
from .symbols import Symbols
from .tensor_file import BLOCK_LENGTH, Q4Blocks, read_tensor
from .values import Invalid, NnefValue

# How the interpreter, inference and numpy refuse arguments that do not fit.
_REFUSALS = (Invalid, FactError, Undetermined, ArithmeticError, IndexError, ValueError)


def read_nnef(path: Path, lenient: bool = False) -> Graph:
    """The model in a folder, beside a `.nnef` file, or in a tar or tgz archive. Never lenient."""
    with np.errstate(all="ignore"):
        reader = Reader(open_container(path), GraphDraft(), Budget())
        outputs = reader.read()
    return reader.draft.graph(reader.inputs(), outputs, reader.document.name)


class Reader:
    """Makes a node for each invocation that the interpreter meets."""

    def __init__(self, files: Container, draft: GraphDraft, budget: Budget) -> None:
        self.files, self.draft, self.symbols = files, draft, Symbols()
        self.file = files.describe(files.graph_file)
        text = files.text(files.graph_file)
        budget.allow_for(text)
        self.document = parse_document(text, self.file)
        self.interpreter = Interpreter(self.document, self, budget, _is_for_tract(self.document))
        self.sources: dict[str, Wire] = {}
        self.supplied: Iterator[Wire] | None = None  # the inputs of a submodel
        self._outer_depth = 0
        self._stored = cache(partial(_stored_tensor, files))
        self._document_digest = _digest(text.encode())
        self._special: dict[str, tuple[Sequence[str], Callable[[NnefCall], NnefValue]]] = {
            "external": (["shape"], self._external),
            "tract_core_external": (["datum_type", "shape"], self._external),
            "variable": (["shape", "label"], self._variable),
            "tract_core_scan": (scan.PARAMETERS, self._scan),
            "tract_core_submodel": (["input", "label"], self._submodel),
        }
        self._entries = self._read_entries() if files.find(QUANTIZATION_FILE) else {}

    def _read_entries(self) -> dict[str, Quantizer | NnefCall]:
        """The quantiser of each identifier in `graph.quant`, or its entry if that is not linear."""
        text, file = self.files.text(QUANTIZATION_FILE), self.files.describe(QUANTIZATION_FILE)
        interpreter = self.interpreter
        interpreter.budget.allow_for(text)
        entries: dict[str, Quantizer | NnefCall] = {}
        for identifier, entry in parse_quantization(text, file).items():
            interpreter.place = entry.place
            with self._placing_errors(file):
                arguments = {name: interpreter.evaluate(x, {}) for name, x in entry.keywords}
                call = NnefCall(entry.name, arguments)
                entries[identifier] = of_entry(call, interpreter.for_tract) or call
        return entries

    def read(self) -> dict[str, Wire]:
        scope: Variables = {}
        self._outer_depth = len(self.interpreter.path)
        with self._placing_errors(self.file):
            self.symbols.declare(self.document.extensions, self.interpreter, self.file)
            self.interpreter.run(self.document.body, scope, tensors=True)
            for declared in self.document.inputs:
                if declared.name not in self.sources:
                    self.interpreter.place = declared.place
                    raise Invalid(f"the input {declared.name!r} is not assigned an `external`")
            return {
                result.name: self.tensor(self.interpreter.look_up(result, scope))
                for result in self.document.outputs
            }

    @property
    def _own_path(self) -> list[str]:
        return self.interpreter.path[self._outer_depth :]

    def inputs(self) -> list[Wire]:
        """In the order of the declaration, then any that it does not mention."""
        declared = {each.name: self.sources[each.name] for each in self.document.inputs}
        return list((declared | self.sources).values())

    @contextmanager
    def _placing_errors(self, file: str) -> Generator[None]:
        try:
            yield
        except _REFUSALS as error:
            line, column = self.interpreter.place
            raise InputError(f"{file}:{line}:{column}: {error}") from None

    def parameters(self, operation: str) -> Iterable[str] | None:
        if operation in self._special:
            return self._special[operation][0]
        return OPERATIONS[operation].parameters if operation in OPERATIONS else None

    def tensor(self, value: NnefValue) -> Wire:
        with self.draft.within(self.interpreter.path) as b:
            return as_tensor(b, value)

    def assign(self, wire: Wire, identifier: str) -> Wire:
        entry, path = self._entries.get(identifier), self.interpreter.path
        self.interpreter.path = [*path, identifier]
        if isinstance(entry, Quantizer):
            wire = self._quantized(wire, entry)
        elif entry:
            with self.draft.within(self.interpreter.path) as b:
                arguments = {"x": self.draft.quantized.real(b, wire), **entry.arguments}
            if entry.name in self.document.fragments:
                arguments["fragment"] = entry.name
            wire = self.tensor(self.invoke(NnefCall(entry.name, arguments)))
        self.interpreter.path = path
        self.draft.name(wire, path, identifier)
        return wire

    def _quantized(self, wire: Wire, to: Quantizer) -> Wire:
        with self.draft.within(self.interpreter.path) as b:
            with suppress(Undetermined):
                return self.draft.quantized.convert(b, wire, to, not self.draft.is_named(wire))
            return b.add(Opaque("quantize", {"to": repr(to)}), wire)

    def symbol(self, name: str, declare: bool) -> Dim | None:
        return self.symbols.find(name, declare)

    def invoke(self, call: NnefCall) -> NnefValue:
        self.interpreter.budget.spend(5)
        try:
            call, named = with_plain_types(call)
            with suppress(Undetermined):
                if call.name in self._special:
                    result = self._special[call.name][1](call)
                    return self._typed(result, named)
                if call.name in OPERATIONS:
                    return self._operation(call, named)
            return self._opaque(call, named)
        except _REFUSALS as error:
            raise Invalid(f"{call.name}: {error}") from None

    def _typed(self, result: NnefValue, quantizer: Quantizer | None) -> NnefValue:
        if quantizer and isinstance(result, Wire):
            self.draft.quantized.quantizers[result] = quantizer
        return result

    def _operation(self, call: NnefCall, named: Quantizer | None) -> NnefValue:
        """`named` is the quantiser of a type among the arguments."""
        if call.name == "tract_core_cast":
            entry = self._own_entry if call.results else None
            if to := named or entry:
                return self._quantized(self.tensor(call["input"]), to)
        with self.draft.within(self.interpreter.path) as b:
            add = partial(self._add_node, b)
            outputs = self.draft.quantized.apply(b, call, self.interpreter.for_tract, add)
        return self._typed(_packed(outputs, OPERATIONS[call.name].gives_array), named)

    def _add_node(self, b: Builder, call: NnefCall) -> Sequence[Wire]:
        operation = OPERATIONS[call.name]
        arguments = convert(b, operation, call, self.interpreter.for_tract)
        attributes, inputs = split_inputs(arguments)
        count = operation.count(**arguments)
        self.interpreter.budget.spend(count)
        op = NnefOp(call.name, attributes, count)
        outputs = b.add_node(op, inputs).outputs
        if not outputs[0].fact.known and all(wire.fact.known for wire in inputs):
            op.wire(Builder(), inputs)  # Undetermined, so opaque, if it has a mode that we lack
        return outputs

    @property
    def _own_entry(self) -> Quantizer | None:
        """The quantiser of the identifier that is being assigned."""
        entry = self._entries.get("".join(self._own_path[-1:]))
        return entry if isinstance(entry, Quantizer) else None

    def _opaque(self, call: NnefCall, named: Quantizer | None) -> NnefValue:
        """Equal nodes are taken to do the same, so it shows all that its arguments stand for."""
        with self.draft.within(self.interpreter.path) as b:
            attributes, inputs = split_inputs(self.draft.quantized.on_reals(b, call).arguments)
            fragments = self.document.fragments
            if any(isinstance(value, str) and value in fragments for value in attributes.values()):
                attributes["fragments"] = self._document_digest
            if named:
                attributes["quantizer"] = repr(named)
            op = Opaque(call.name, attributes, call.results or 1)
            return _packed(b.add_node(op, inputs).outputs)

    def _external(self, call: NnefCall) -> Wire:
        name = "_".join(self._own_path)  # inside a fragment, this is the name that tract gives it
        if name in self.sources or (self.draft.nested and self.supplied is None):
            raise Invalid(f"{name!r} cannot be an input here")
        shape = checked_shape(as_shape(call["shape"]))
        dtype = None
        with suppress(Undetermined):
            named = call.arguments.get("datum_type")
            dtype = generic_dtype(call.generic) if named is None else as_datum(named)
        if self.supplied is None:
            entry = self._own_entry
            fact = Fact(entry.dtype if entry else dtype, shape)
            self.sources[name] = self.draft.builder.add(Source(fact), name=name)
            self._typed(self.sources[name], entry)
        elif wire := next(self.supplied, None):
            self.symbols.bind(shape, wire.fact.known_shape or ())
            self.sources[name] = wire
        else:
            raise Invalid("the submodel is given too few inputs")
        return self.sources[name]

    def _variable(self, call: NnefCall) -> Wire:
        file, shape = as_string(call["label"]) + ".dat", as_shape(call["shape"])
        try:
            array = self._stored(file)
        except InputError as error:
            raise Invalid(error) from None
        with self.draft.within(self.interpreter.path) as b:
            if array is None:
                identity = {"label": call["label"], "contents": _digest(self.files.read(file))}
                op = Opaque("variable of an unknown encoding", identity)
                return b.add_node(op, [], "variable").output
            if isinstance(array, Q4Blocks):
                return _block_weights(b, array)
            # The specification lets trailing axes of length 1 be left out.
            if _trimmed(array.shape) != _trimmed(shape):
                stored = show_dims(array.shape)
                raise Invalid(f"its shape is {show_dims(shape)}, but {file} holds {stored}")
            return b.const(array.reshape([dim for dim in shape if isinstance(dim, int)]))

    def _scan(self, call: NnefCall) -> NnefValue:
        if self.draft.quantized.read_by(call):
            raise Undetermined("its body would need the quantisers of its inputs")
        return _packed(scan.add_scan(call, self.interpreter, self.draft))

    def _submodel(self, call: NnefCall) -> NnefValue:
        """Inlined, like a fragment."""
        inputs = [self.tensor(item) for item in as_items(call["input"])]
        files = self.files.submodel(as_string(call["label"]))
        inner = Reader(files, self.draft, self.interpreter.budget)
        inner.supplied = iter(inputs)
        inner.interpreter.path = [*self.interpreter.path, inner.document.name]
        return _packed(list(inner.read().values()))


def _stored_tensor(files: Container, name: str) -> Array | Q4Blocks | None:
    return read_tensor(files.read(name), files.describe(name))


def _block_weights(b: Builder, blocks: Q4Blocks) -> Wire:
    shape = blocks.levels.shape
    rows, length = shape[0], math.prod(shape[1:])
    levels = b.const(blocks.levels.reshape(rows, length), name="levels")
    scales = b.const(blocks.scales.reshape(rows, length // BLOCK_LENGTH), FLOAT32, "scales")
    weights = onnx(b, "DequantizeLinear", levels, scales, axis=1, block_size=BLOCK_LENGTH)
    return weights if len(shape) == 2 else b.add(Reshape(shape), weights)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _packed(wires: Sequence[Wire], as_array: bool = False) -> NnefValue:
    return [*wires] if as_array else wires[0] if len(wires) == 1 else tuple(wires)


def _trimmed(shape: Sequence[object]) -> list[object]:
    dims = list(shape)
    while dims and dims[-1] == 1:
        dims.pop()
    return dims


def _is_for_tract(document: syntax.Document) -> bool:
    names = (*(extension.name for extension in document.extensions), *document.fragments)
    return any(name.startswith("tract_") for name in names)
