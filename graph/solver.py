"""Constraints on the dtypes, ranks and dims around one node, solved in both directions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import FactError
from .facts import MAX_RANK, Fact
from .symbolic import Expr, is_runtime, provably_differ, unknown_dim


class Unknown:
    """A dtype, rank or dim, which remembers where its value came from."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.value: Any = None
        self.origin = ""
        self._watchers: list[Callable[[], object]] = []

    def settle(self, value: Any, origin: str) -> bool:
        """Returns whether that was news."""
        if self.value is None or (is_runtime(self.value) and not is_runtime(value)):
            self.value, self.origin = value, origin
            for watcher in tuple(self._watchers):
                watcher()
            return True
        if _differ(self.value, value):
            raise FactError(
                f"{self.name} is {self.value} (from {self.origin}) but also {value} (from {origin})"
            )
        return False

    def watch(self, watcher: Callable[[], object]) -> None:
        self._watchers.append(watcher)
        if self.value is not None:
            watcher()


class _Rank(Unknown):
    """Rules go through every axis, and a rank may come from any length that a file declares."""

    def settle(self, value: Any, origin: str) -> bool:
        if value > MAX_RANK:
            raise FactError(f"{self.name} is {value} (from {origin}), past the limit of {MAX_RANK}")
        return super().settle(value, origin)


def _differ(a: Any, b: Any) -> bool:
    return provably_differ(a, b) if isinstance(a, Expr) or isinstance(b, Expr) else bool(a != b)


class Tensor:
    """The unknowns of one input or output, starting from what a fact says."""

    def __init__(self, name: str, fact: Fact, origin: str) -> None:
        self.name = name
        self.dtype = Unknown(f"the dtype of {name}")
        self.rank: Unknown = _Rank(f"the rank of {name}")
        self.contents = fact.contents
        self._dims: dict[int, Unknown] = {}
        if fact.known_dtype is not None:
            self.dtype.settle(fact.dtype, origin)
        if fact.known_shape is not None:
            self.rank.settle(fact.rank, origin)
            for axis, dim in enumerate(fact.shape):
                self.dim(axis).settle(dim, origin)

    def dim(self, axis: int) -> Unknown:
        if axis not in self._dims:
            self._dims[axis] = Unknown(f"axis {axis} of {self.name}")
        return self._dims[axis]

    def learn(self, other: Tensor) -> bool:
        """Take over what the other knows, with its origins. Returns whether any of it was news."""
        pairs = [(self.dtype, other.dtype), (self.rank, other.rank)]
        pairs += [(self.dim(axis), dim) for axis, dim in other._dims.items()]
        news = [
            mine.settle(theirs.value, theirs.origin)
            for mine, theirs in pairs
            if theirs.value is not None
        ]
        return any(news)

    def fact(self) -> Fact:
        if self.rank.value is None:
            return Fact(self.dtype.value)
        dims = [self.dim(axis).value for axis in range(self.rank.value)]
        return Fact(self.dtype.value, [unknown_dim() if dim is None else dim for dim in dims])


class Solver:
    """Each constraint acts as soon as one of its sides is known, so their order is free."""

    def __init__(self, subject: str) -> None:
        self.origin = f"the rules of {subject}"

    def equals(self, left: Unknown, right: Any) -> None:
        """`right` is another unknown, or a value."""
        if isinstance(right, Unknown):
            left.watch(lambda: right.settle(left.value, left.origin))
            right.watch(lambda: left.settle(right.value, right.origin))
        else:
            left.settle(right, self.origin)

    def given(self, *unknowns: Unknown, then: Callable[..., None]) -> None:
        """Call `then` with the values once all are known; it may add constraints."""

        def attempt() -> None:
            if all(unknown.value is not None for unknown in unknowns):
                then(*(unknown.value for unknown in unknowns))

        for unknown in unknowns:
            unknown.watch(attempt)

    def same_shape(self, left: Tensor, right: Tensor) -> None:
        def same_dims(rank: int) -> None:
            for axis in range(rank):
                self.equals(left.dim(axis), right.dim(axis))

        self.equals(left.rank, right.rank)
        self.given(left.rank, then=same_dims)
