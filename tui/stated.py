"""Reading `--dim` and `--range`. Whether they fit the model is for the checker to say."""

import re
from collections.abc import Container, Iterable
from typing import TypeVar

from ..graph import InputError
from ..passes.check.sampling import StatedSize

T = TypeVar("T")

_LENGTHS = re.compile(r"(-?\d{1,30})(?:\s*:\s*(-?\d{1,30}))?")


def stated_sizes(texts: Iterable[str], names: Container[str]) -> dict[str, StatedSize]:
    """`names` are the model's sizes."""
    found: dict[str, StatedSize] = {}
    for text in texts:
        name, value = _split(text, names)
        lengths = _LENGTHS.fullmatch(value)
        if not name or not value or (not lengths and re.fullmatch(r"[-\d.: ]+", value)):
            raise InputError(f"--dim {text!r} is not like batch=4, N=1:512 or total=past+seq")
        size: StatedSize = value
        if lengths:
            low, high = lengths.groups()
            size = (int(low), int(high)) if high else int(low)
        _enter(found, "--dim", name, size)
    return found


def stated_ranges(texts: Iterable[str], names: Container[str]) -> dict[str, tuple[float, float]]:
    """`names` are the model's inputs."""
    found: dict[str, tuple[float, float]] = {}
    for text in texts:
        name, value = _split(text, names)
        try:
            low, high = map(float, value.split(":") if name else ())
        except ValueError:
            raise InputError(f"--range {text!r} is not like x=0:255 or x=-1.5:1.5") from None
        _enter(found, "--range", name, (low, high))
    return found


def _split(text: str, names: Container[str]) -> tuple[str, str]:
    """Either side may hold a `=`, so the last one that follows a known name parts them."""
    splits = [(text[: sign.start()], text[sign.end() :].strip()) for sign in re.finditer("=", text)]
    known = [(n, value) for name, value in splits for n in (name.strip(), name) if n in names]
    return (known or [(name.strip(), value) for name, value in splits] or [("", "")])[-1]


def _enter(found: dict[str, T], option: str, name: str, value: T) -> None:
    if name in found and found[name] != value:
        raise InputError(f"{option} states {name!r} twice")
    found[name] = value


def fixed_sizes(dims: Iterable[str], symbols: Container[str]) -> dict[str, int]:
    """Those that are stated as one number."""
    stated = stated_sizes(dims, symbols)
    return {name: size for name, size in stated.items() if isinstance(size, int)}
