"""Common computations in core ops. A format reads its own attributes and calls these."""
