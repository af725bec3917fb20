"""Watching onnxslim: the model after each phase, since it is not valid within one."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any

from .hooks import wrap
from .recording import EventWriter

_PHASES = "graph_fusion", "dead_node_elimination", "subexpression_elimination", "tie_weights"


def watch(stack: ExitStack, recorder: EventWriter) -> None:
    watcher = _SlimHooks(recorder)
    phases = import_module("onnxslim.core.optimization")
    wrap(stack, import_module("onnxslim.core"), "freeze", watcher.freeze)
    wrap(stack, phases.Graph, "fold_constants", partial(watcher.run_phase, "fold_constants"))
    for name in _PHASES:
        wrap(stack, phases, name, partial(watcher.run_phase, name))
    for name, matchers in phases.get_fusion_patterns(None).items():
        for matcher in matchers:
            wrap(stack, matcher, "rewrite", partial(watcher.fuse, name))
    watcher.export = phases.gs.export_onnx


class _SlimHooks:
    export: Callable[[Any], Any]

    def __init__(self, recorder: EventWriter) -> None:
        self.recorder = recorder
        self.inside = False  # a phase calls itself on bodies
        self.patterns: dict[str, str] = {}  # by the wire that each one made

    def freeze(self, original: Callable[..., Any], model: Any) -> Any:
        count = len(model.graph.input)
        result = original(model)
        if len(model.graph.input) != count and not self.recorder.failure:
            with self.recorder.guard():
                self.recorder.snapshot(model, "freeze")
        return result

    def run_phase(
        self, name: str, original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if self.inside or self.recorder.failure:
            return original(graph, *args, **kwargs)
        self.inside, self.patterns = True, {}
        try:
            result = original(graph, *args, **kwargs)
        finally:
            self.inside = False
        with self.recorder.guard():
            model = self.export(graph.copy().cleanup().toposort())
            self.recorder.snapshot(model, name, rules=self.patterns)
        return result

    def fuse(self, name: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        layers = original(*args, **kwargs)
        with self.recorder.guard():
            for layer in layers.values():
                self.patterns.update((wire.name, name) for wire in layer["outputs"])
        return layers
