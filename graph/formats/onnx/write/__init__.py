"""Writing any step's graph as an ONNX model."""

from .model import OnnxExport, save, single_node, to_proto

__all__ = ["OnnxExport", "save", "single_node", "to_proto"]
