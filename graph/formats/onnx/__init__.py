"""ONNX: its ops as file ops, their expansions, and reading and writing models."""

from . import expansions
from .op import OnnxOp, expansion, onnx_op

__all__ = ["OnnxOp", "expansion", "expansions", "onnx_op"]
