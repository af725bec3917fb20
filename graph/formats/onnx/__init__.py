"""ONNX: its ops as file ops, their expansions, and reading and writing models."""

from . import expansions, flex_attention, functions
from .op import OnnxOp, expansion, kernel, onnx_op

__all__ = ["OnnxOp", "expansion", "expansions", "flex_attention", "functions", "kernel", "onnx_op"]
