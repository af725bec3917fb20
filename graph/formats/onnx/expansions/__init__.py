"""What each ONNX op means in core ops. Importing a family registers it."""

from . import elementwise, global_pools, linear, reductions, shapes, slicing

__all__ = ["elementwise", "global_pools", "linear", "reductions", "shapes", "slicing"]
