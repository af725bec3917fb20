"""Wrapping a function of another library for a while."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def wrap(stack: ExitStack, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Until the stack closes, a call runs `wrapper(original, *arguments)` instead."""
    original = getattr(owner, name)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)
    stack.callback(setattr, owner, name, original)
