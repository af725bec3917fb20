"""`--against`: cut the difference between two models into small patches, and play them.

The second model's wires are recognised in the first (`tracking`), also below a fault (`recovery`,
which states the objective). Cut points are chosen among them (`pairing`), the pieces between them
become patches (`cutting`), and a broken one is cut again (`shrinking`). A poor cut can cost
precision in the blame, but never the result: the last graph is the second model, and the checker
judges each patch.
"""

from .replaying import replay

__all__ = ["replay"]
