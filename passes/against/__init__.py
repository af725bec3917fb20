"""`--against`: cut the difference between two models into small patches, and play them.

The second model's wires are recognised in the first (`tracking`), also below a fault
(`recovery`). Cut points are chosen among them (`pairing`), and the pieces between the cut points
become patches (`cutting`). A poor cut can cost precision in the blame, but never the result: the
last graph is the second model, and the checker judges each patch.
"""

from .replaying import replay

__all__ = ["replay"]
