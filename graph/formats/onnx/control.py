"""ONNX's ops with bodies: the core's control flow, with the attributes that files give it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...bodies import BodyOp
from ...control import ControlFlow, If, Loop, Scan, ScanAxis, SequenceMap
from ...dtypes import Array
from ...errors import FactError, Unsupported
from ...op import Context
from .op import OnnxOp


class OnnxBodyOp(BodyOp, OnnxOp):
    """One of a kind that is not known here loads and is written back."""

    def get(self, name: str, default: Any = None) -> Any:
        return self.bodies[name] if name in self.bodies else super().get(name, default)

    @property
    def expansion(self) -> None:
        return None

    @property
    def output_count(self) -> int:
        return self.outputs


class OnnxIf(OnnxBodyOp, If):
    pass


class OnnxLoop(OnnxBodyOp, Loop):
    pass


class OnnxSequenceMap(OnnxBodyOp, SequenceMap):
    pass


class OnnxScan(OnnxBodyOp, Scan):
    def __post_init__(self) -> None:
        super().__post_init__()
        own, scanned = len(self["body"].inputs) - self.captures, self["num_scan_inputs"]
        if not 0 < scanned <= own or (stacked := self.outputs - own + scanned) < 0:
            raise FactError(f"it cannot scan {scanned} of its {own} inputs")
        object.__setattr__(self, "scanned", self._axes("input", scanned))
        object.__setattr__(self, "stacked", self._axes("output", stacked))

    def _axes(self, kind: str, count: int) -> tuple[ScanAxis, ...]:
        names = f"scan_{kind}_axes", f"scan_{kind}_directions"
        axes, backward = columns = [self.get(name, [0] * count) for name in names]
        for name, values in zip(names, columns, strict=True):
            if len(values) != count:
                raise FactError(f"{name} has {len(values)} entries, not {count}")
        return tuple(map(ScanAxis, axes, map(bool, backward)))


class BatchedScan(OnnxBodyOp, ControlFlow):
    """Scan in opset 8: optional lengths come first, and every tensor has a leading batch axis."""

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        (lengths, *given), captured = self.split(inputs)
        own: list[Any] = given
        states = len(own) - self["num_scan_inputs"]
        attributes = dict(self.attributes)
        if "directions" in attributes:
            attributes["scan_input_directions"] = attributes.pop("directions")
        scan = OnnxScan(
            "Scan", attributes, 9, outputs=self.outputs, graphs=self.graphs, captures=self.captures
        )
        batch, longest = own[-1].shape[:2]
        if not batch:
            raise Unsupported("its batch is empty")
        rows: list[list[Array]] = []
        for k in range(batch):
            length = longest if lengths is None else lengths[k]
            row = [*(x[k, ...] for x in own[:states]), *(x[k, :length] for x in own[states:])]
            results = scan.run([*row, *captured], context)
            padded = [
                np.concatenate([y, np.zeros((longest - length, *y.shape[1:]), y.dtype)])
                for y in results[states:]
            ]
            rows.append([*results[:states], *padded])
        return [np.stack(column) for column in zip(*rows, strict=True)]


def control_class(domain: str, op_type: str, opset: int) -> type[OnnxBodyOp]:
    scan = OnnxScan if opset >= 9 else BatchedScan
    known = {"If": OnnxIf, "Loop": OnnxLoop, "Scan": scan, "SequenceMap": OnnxSequenceMap}
    return OnnxBodyOp if domain else known.get(op_type, OnnxBodyOp)


def as_onnx(op: ControlFlow, opset: int) -> OnnxBodyOp:
    """Control flow that came from no ONNX file, in opset 11 or later."""
    attributes: dict[str, Any] = {}
    if isinstance(op, Scan):
        attributes["num_scan_inputs"] = len(op.scanned)
        for kind, axes in ("input", op.scanned), ("output", op.stacked):
            if axes:
                attributes[f"scan_{kind}_axes"] = tuple(each.axis for each in axes)
                attributes[f"scan_{kind}_directions"] = tuple(int(each.backward) for each in axes)
    return control_class("", op.label, opset)(
        op.label, attributes, opset, outputs=op.output_count, graphs=op.graphs, captures=op.captures
    )
