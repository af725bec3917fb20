"""Watching onnxscript and onnx-ir: each rewrite as it is made, and the model after each pass.

A rewrite that cannot be written down alone, such as one inside a body, shows in the snapshot.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import onnx
from onnx import helper

from ...graph.names import Names
from .hooks import wrap
from .recording import EventWriter


def watch(stack: ExitStack, recorder: EventWriter) -> None:
    watcher = _IrHooks(recorder)
    wrap(stack, watcher.ir.passes.PassBase, "__call__", watcher.run_pass)
    wrap(stack, watcher.ir.convenience, "replace_nodes_and_values", watcher.replace)
    if find_spec("onnxscript"):
        wrap(
            stack, import_module("onnxscript.rewriter").RewriteRule, "try_rewrite", watcher.try_rule
        )


class _IrHooks:
    def __init__(self, recorder: EventWriter) -> None:
        self.ir: Any = import_module("onnx_ir")
        self.recorder = recorder
        self.model: Any = None
        self.pass_name = ""  # of the running pass; one that it calls is part of it
        self.rule = ""
        self.keys: dict[Any, str] = {}  # a tool's names may clash within a pass, and these do not
        self.names: Names[None] = Names()

    def run_pass(self, original: Callable[..., Any], each: Any, given: Any) -> Any:
        if self.pass_name or self.recorder.failure or hasattr(each, "passes"):
            return original(each, given)
        with self.recorder.guard():
            if self.model is None:
                self._start_from(getattr(given, "model", given))
        self.pass_name = type(each).__name__
        try:
            result = original(each, given)
        finally:
            name, self.pass_name = self.pass_name, ""
        with self.recorder.guard():
            if result.modified:
                self.recorder.snapshot(self.ir.to_proto(result.model), name)
                self._start_from(result.model)
        return result

    def try_rule(self, original: Callable[..., Any], rule: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(rule, *args, **kwargs)
        self.rule = (found is not None and rule.name) or ""
        return found

    def replace(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.pass_name and not self.recorder.failure:
            with self.recorder.guard():
                self._record(*args, **kwargs)
        self.rule = ""
        return original(*args, **kwargs)

    def _start_from(self, model: Any) -> None:
        self.model, self.names = model, Names()
        values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs)]
        self.keys = {value: self.names.take(value.name, None) for value in values if value.name}

    def _record(
        self,
        graph: Any,
        insertion_point: Any,
        old_nodes: Sequence[Any],
        new_nodes: Sequence[Any],
        old_values: Sequence[Any],
        new_values: Sequence[Any],
    ) -> None:
        if graph is not self.model.graph or self.model.functions:
            return
        pairs = [(a, b) for a, b in zip(old_values, new_values, strict=False) if a in self.keys]
        piece = self._piece(new_nodes, [new for _, new in pairs])
        if piece and pairs:
            replaces = [self.keys[old] for old, _ in pairs]
            self.recorder.rewrite(piece, self.pass_name, self.rule, replaces)

    def _piece(self, nodes: Sequence[Any], results: Sequence[Any]) -> onnx.ModelProto | None:
        """The new nodes as a model, whose inputs are the wires that they read."""
        made = [value for node in nodes for value in node.outputs]
        self.keys.update((value, self.names.take(value.name or "value", None)) for value in made)
        read = [value for node in nodes for value in node.inputs if value is not None]
        graph, own = onnx.GraphProto(), set(made)
        for value in dict.fromkeys(each for each in (*read, *results) if each not in own):
            tensor = None if value.is_graph_input() else self.ir.convenience.get_const_tensor(value)
            if value not in self.keys:
                self.keys[value] = self.names.take(value.name or "value", None)
            if tensor is None:
                graph.input.add(name=self.keys[value])
            else:
                graph.initializer.append(self.ir.to_proto(tensor))
                graph.initializer[-1].name = self.keys[value]
        for node in nodes:
            proto = helper.make_node(
                node.op_type,
                [self.keys.get(value, "") for value in node.inputs],
                [self.keys[value] for value in node.outputs],
                node.name,
                domain=node.domain,
            )
            proto.attribute.extend(map(self.ir.to_proto, node.attributes.values()))
            if any(each.type == each.GRAPH for each in proto.attribute):
                return None
            graph.node.append(proto)
        if len(set(results)) < len(results):
            return None
        graph.output.extend(onnx.ValueInfoProto(name=self.keys[value]) for value in results)
        opsets = [helper.make_opsetid(*entry) for entry in self.model.opset_imports.items()]
        return onnx.ModelProto(ir_version=onnx.IR_VERSION, graph=graph, opset_import=opsets)
