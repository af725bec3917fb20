"""Keeping names unique."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Names(Generic[T]):
    def __init__(self) -> None:
        self._owners: dict[str, T] = {}
        self._counts: dict[str, int] = {}

    def __getitem__(self, name: str) -> T:
        return self._owners[name]

    def __contains__(self, name: str) -> bool:
        return name in self._owners

    def take(self, wanted: str, owner: T) -> str:
        """The wanted name or, if that is in use, the same with a number."""
        name = wanted
        while name in self._owners:
            self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._owners[name] = owner
        return name

    def release(self, name: str) -> None:
        del self._owners[name]
