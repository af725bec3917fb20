"""NNEF 1.0, with the extensions of tract."""

from .read import read_nnef

__all__ = ["read_nnef"]
