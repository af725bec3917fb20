"""How the functions that define a format's ops get into its tables."""

import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, TypeVar

K = TypeVar("K")
F = TypeVar("F", bound=Callable[..., Any])

REGISTERED: list[object] = []
"""Every function that has been registered, in order."""


def registers(
    table: dict[K, Any], keys: Iterable[K], entry: Callable[[Any], object] = lambda same: same
) -> Callable[[F], F]:
    """A decorator that puts the function, or the entry made of it, under each key."""

    def register(function: F) -> F:
        table.update(dict.fromkeys(keys, entry(function)))
        REGISTERED.append(function)
        return function

    return register


def import_families(package: str) -> None:
    """Import every module of the package, so that a new family of ops is one new file."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
