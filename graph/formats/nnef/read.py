"""Loading an NNEF model as the invocations that its file has, with its own fragments inlined."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...builder import Builder
from ...dtypes import Array
from ...errors import FactError, InputError, Undetermined
from ...facts import Fact, show_dims
from ...graph import Graph
from ...node import Wire
from ...ops import Source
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
from .parser import parse_document, parse_quantization
from .symbols import Symbols
from .tensor_file import read_tensor
from .values import Invalid, NnefValue

# How the interpreter, inference and numpy refuse arguments that do not fit.
_REFUSALS = (Invalid, FactError, Undetermined, ArithmeticError, IndexError, ValueError)


def read_nnef(path: Path, lenient: bool = False) -> Graph:
    """The model in a folder, beside a `.nnef` file, or in a tar or tgz archive. Never lenient."""
    reader = Reader(open_container(path), GraphDraft(), Budget())
    with np.errstate(all="ignore"):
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
        self._document_digest, self._quantization_digest = _digest(text.encode()), ""
        self.quantised: frozenset[str] = frozenset()
        if files.find(QUANTIZATION_FILE):
            text = files.text(QUANTIZATION_FILE)
            self.quantised = parse_quantization(text, files.describe(QUANTIZATION_FILE))
            self._quantization_digest = _digest(text.encode())
        self._special: dict[str, tuple[Sequence[str], Callable[[NnefCall], NnefValue]]] = {
            "external": (["shape"], self._external),
            "tract_core_external": (["datum_type", "shape"], self._external),
            "variable": (["shape", "label"], self._variable),
            "tract_core_scan": (scan.PARAMETERS, self._scan),
            "tract_core_submodel": (["input", "label"], self._submodel),
        }

    def read(self) -> dict[str, Wire]:
        scope: Variables = {}
        self._outer_depth = len(self.interpreter.path)
        with self._placing_errors():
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
    def _placing_errors(self) -> Generator[None]:
        try:
            yield
        except _REFUSALS as error:
            line, column = self.interpreter.place
            raise InputError(f"{self.file}:{line}:{column}: {error}") from None

    def parameters(self, operation: str) -> Iterable[str] | None:
        if operation in self._special:
            return self._special[operation][0]
        return OPERATIONS[operation].parameters if operation in OPERATIONS else None

    def tensor(self, value: NnefValue) -> Wire:
        with self.draft.within(self.interpreter.path) as b:
            return as_tensor(b, value)

    def name(self, wire: Wire, identifier: str) -> None:
        self.draft.name(wire, self.interpreter.path, identifier)
        if identifier in self.quantised:
            self.draft.quantised.add(wire)

    def symbol(self, name: str, declare: bool) -> Dim | None:
        return self.symbols.find(name, declare)

    def invoke(self, call: NnefCall) -> NnefValue:
        self.interpreter.budget.spend(5)
        try:
            with suppress(Undetermined):
                if call.name in self._special:
                    return self._special[call.name][1](call)
                if call.name in OPERATIONS:
                    return self._operation(call)
            return self._opaque(call)
        except _REFUSALS as error:
            raise Invalid(f"{call.name}: {error}") from None

    def _operation(self, call: NnefCall) -> NnefValue:
        operation, path = OPERATIONS[call.name], self.interpreter.path
        if self._touches_quantised(call):
            return self._opaque(call)
        with self.draft.within(path) as b:
            arguments = convert(b, operation, call, self.interpreter.for_tract)
            attributes, inputs = split_inputs(arguments)
            count = operation.count(**arguments)
            self.interpreter.budget.spend(count)
            op = NnefOp(call.name, attributes, count)
            outputs = b.add_node(op, inputs).outputs
        if not outputs[0].fact.known and all(wire.fact.known for wire in inputs):
            op.wire(Builder(), inputs)  # Undetermined, so opaque, if it has a mode that we lack
        return _packed(outputs, operation.gives_array)

    def _touches_quantised(self, call: NnefCall) -> bool:
        if not self.quantised:
            return False
        inputs = split_inputs(call.arguments)[1]
        assigned = self.quantised.intersection(self._own_path[:1])
        return bool(assigned) or any(wire in self.draft.quantised for wire in inputs)

    def _opaque(self, call: NnefCall) -> NnefValue:
        """Equal nodes are taken to do the same, so digests stand for what its arguments omit."""
        label, (attributes, inputs) = call.name, split_inputs(call.arguments)
        fragments = self.document.fragments
        if any(isinstance(value, str) and value in fragments for value in attributes.values()):
            attributes["fragments"] = self._document_digest
        if self._touches_quantised(call):
            read = [wire.name for wire in inputs if wire in self.draft.quantised]
            entries = repr((self._quantization_digest, self._own_path[:1], read))
            label, attributes["quantization"] = f"quantised {label}", _digest(entries.encode())
        with self.draft.within(self.interpreter.path) as b:
            return _packed(b.add_node(Opaque(label, attributes, call.results or 1), inputs).outputs)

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
            self.sources[name] = self.draft.builder.add(Source(Fact(dtype, shape)), name=name)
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
            # The specification lets trailing axes of length 1 be left out.
            if _trimmed(array.shape) != _trimmed(shape):
                stored = show_dims(array.shape)
                raise Invalid(f"its shape is {show_dims(shape)}, but {file} holds {stored}")
            return b.const(array.reshape([dim for dim in shape if isinstance(dim, int)]))

    def _scan(self, call: NnefCall) -> NnefValue:
        if self._touches_quantised(call):
            return self._opaque(call)
        return _packed(scan.add_scan(call, self.interpreter, self.draft))

    def _submodel(self, call: NnefCall) -> NnefValue:
        """Inlined, like a fragment."""
        inputs = [self.tensor(item) for item in as_items(call["input"])]
        files = self.files.submodel(as_string(call["label"]))
        inner = Reader(files, self.draft, self.interpreter.budget)
        inner.supplied = iter(inputs)
        inner.interpreter.path = [*self.interpreter.path, inner.document.name]
        return _packed(list(inner.read().values()))


def _stored_tensor(files: Container, name: str) -> Array | None:
    return read_tensor(files.read(name), files.describe(name))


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
