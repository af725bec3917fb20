"""Writing any step's graph as an ONNX model."""

from .model import OnnxExport, save, to_proto

__all__ = ["OnnxExport", "save", "to_proto"]
