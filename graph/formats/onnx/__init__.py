"""ONNX: its ops as file ops, their expansions, and reading and writing models."""

from . import expansions, functions, optionals
from .op import OnnxOp, expansion, kernel, onnx_op

__all__ = ["OnnxOp", "expansion", "expansions", "functions", "kernel", "onnx_op", "optionals"]
