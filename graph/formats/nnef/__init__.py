"""NNEF 1.0, with the extensions of tract."""
