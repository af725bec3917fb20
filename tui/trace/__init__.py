"""A run as plain data, which crosses from the engine's process to the screen's.

`records` and `history` import none of numpy, onnx and sympy; the other modules make the records.
"""
