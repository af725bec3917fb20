"""Writing any step's graph as an ONNX model."""

from .model import single_node, to_proto
from .saving import save

__all__ = ["save", "single_node", "to_proto"]
