"""The kinds of values that samples are made of. Each is there for a kind of fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import ml_dtypes
import numpy as np

from ...graph.dtypes import Array, DType
from .rounding import precision

_FARTHEST = 1e13  # the square of a far larger value overflows, in right rewrites too

Rng = np.random.Generator
Floats = Callable[[Rng, tuple[int, ...], Sequence[float]], Array]


class Whole(Enum):
    """What a style does with integers and masks."""

    ORDINARY = auto()
    SIGNED = auto()
    LEAST = auto()
    GREATEST = auto()
    LARGE = auto()
    HUGE = auto()
    LANDMARKS = auto()


@dataclass(frozen=True)
class Style:
    description: str
    floats: Floats
    whole: Whole = Whole.SIGNED
    overrides: bool = True  # whether inputs with a default get other values
    constant: float | None = None  # what the inputs with few elements are filled with


@cache
def _pool() -> Array:
    return np.random.default_rng(0).standard_normal(65_537, np.float32)


def normal(rng: Rng, shape: tuple[int, ...]) -> Array:
    """Large tensors repeat a pool of prime length, which no axis can be in step with."""
    if int(np.prod(shape)) <= 1 << 18:
        return rng.standard_normal(shape, np.float32)
    return np.resize(np.roll(_pool(), rng.integers(_pool().size)), shape)


def scaled(scale: float, offset: float = 0) -> Floats:
    return lambda rng, shape, _: normal(rng, shape) * scale + offset


def _signed(sign: int) -> Floats:
    return lambda rng, shape, _: sign * (np.abs(normal(rng, shape)) / 2 + 0.01)


def _mixed(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    return normal(rng, shape) * np.exp(2.5 * normal(rng, shape).clip(-3, 3))


def _halves(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    return np.rint(normal(rng, shape) * 4) / 2


def _integers(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    return np.rint(normal(rng, shape) * 100)


def _flat_rows(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    rows = (*shape[:-1], 1) if shape else ()
    kinds = rng.integers(0, 3, rows)
    return np.where(kinds == 0, 0, np.where(kinds == 1, normal(rng, rows), normal(rng, shape)))


def _at_landmarks(rng: Rng, shape: tuple[int, ...], marks: Sequence[float]) -> Array:
    floats = np.array(marks, float)
    return np.resize(rng.permutation([0.0, -0.0, 1.0, -1.0, *floats, *-floats]), shape)


def _near_landmarks(rng: Rng, shape: tuple[int, ...], marks: Sequence[float]) -> Array:
    factors = [2, 3, 4, 5, 7, 0.5, 1.5, 2.5, -1, -2, 0.999, 1.001, 0.9, 1.1]
    return rng.choice([1.0, *marks], shape) * rng.choice(factors, shape)


def _not_finite(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    odd = np.resize(rng.permutation([np.nan, np.inf, -np.inf]), shape)
    return np.where(rng.random(shape) < 0.5, odd, normal(rng, shape))


ORDINARY = Style("ordinary values", scaled(1), Whole.ORDINARY, overrides=False)
WIDE = Style("values of both signs, a few times larger than usual", scaled(5))
POSITIVE = Style("positive values", _signed(1), Whole.ORDINARY)
MIXED = Style("values of mixed magnitudes", _mixed, Whole.LARGE)
ZEROS = Style("all zeros", scaled(0), Whole.LEAST)
TINY = Style("tiny values", scaled(1e-3), Whole.ORDINARY)
LARGE = Style("large values", scaled(100), Whole.LARGE)
HUGE = Style("huge values", scaled(1e4), Whole.HUGE)
AT_LANDMARKS = Style("the graph's own constants as values", _at_landmarks, Whole.LANDMARKS)
NEAR_LANDMARKS = Style("multiples of the graph's constants", _near_landmarks, Whole.LANDMARKS)
HALVES = Style("ties, halves and zeros", _halves)
NOT_FINITE = Style("NaN and infinity, which the model tests for", _not_finite, Whole.ORDINARY)
CHANGED_ROWS = Style("the indices of rows that differ", scaled(1), Whole.LANDMARKS)
GIVEN = Style("what the user gave", scaled(1))
TAME = Style("positive values and ones", _signed(1), Whole.GREATEST, overrides=False)
ASSORTED = Style("another kind of value in each input", scaled(1))

STYLES = (
    MIXED,
    HALVES,
    ZEROS,
    LARGE,
    TINY,
    AT_LANDMARKS,
    POSITIVE,
    HUGE,
    Style("negative values", _signed(-1)),
    Style("rows that are zero or constant", _flat_rows),
    NEAR_LANDMARKS,
    Style("all ones", scaled(0, 1), Whole.GREATEST),
    Style("values near zero", scaled(1e-6), Whole.ORDINARY),
    Style("whole numbers", _integers, Whole.LARGE),
    Style("values far from their mean of 1000", scaled(1, 1000), Whole.GREATEST),
    Style("values in the tens", scaled(20)),
    Style("small values", scaled(0.05), Whole.ORDINARY, overrides=False),
    Style("values far below zero", scaled(10, -200), Whole.HUGE),
)


def beyond_the_usual(marks: Sequence[float]) -> list[Style]:
    """A style for each far magnitude at which the graph has a constant."""
    powers = {round(float(np.log10(abs(mark)))) for mark in marks if 1e-14 < abs(mark) < _FARTHEST}
    far = sorted((power for power in powers if not -6 <= power <= 3), key=abs)[:3]
    return [
        Style(f"values of about 1e{power}", scaled(3 * 10.0**power), Whole.HUGE) for power in far
    ]


def each_landmark(marks: Sequence[float]) -> list[Style]:
    """A scalar cannot hold many values at once, so it takes the graph's constants in turn."""
    usable = [mark for mark in marks if abs(mark) < _FARTHEST][:6]
    return [Style(f"the constant {m:.7g} as a value", scaled(1), constant=m) for m in usable]


def as_floats(values: Array, dtype: DType) -> Array:
    """Finite, and far enough from the largest value that a few of them can be added."""
    values = np.where(np.abs(values) < 100 * _FARTHEST, values, 1)  # such as a mask's -1e30
    limit, peak = precision(dtype).largest / 32, float(np.abs(values).max(initial=0))
    return np.asarray(values * (limit / peak) if peak > limit else values, dtype)


def integers(
    rng: Rng, shape: tuple[int, ...], dtype: DType, whole: Whole, marks: Sequence[float]
) -> Array:
    """Integers that nothing in the graph bounds."""
    limits = ml_dtypes.iinfo(dtype)
    low, high = max(int(limits.min), -(2**62)), min(int(limits.max), 2**62)
    match whole:
        case Whole.ORDINARY:
            values = rng.integers(0, 10, shape)
        case Whole.SIGNED:
            values = rng.integers(-9 if low else 0, 10 if low else 20, shape)
        case Whole.LEAST | Whole.GREATEST:
            values = np.full(shape, int(whole is Whole.GREATEST))
        case Whole.LARGE:
            values = rng.integers(max(low, -1000), min(high, 1000), shape, endpoint=True)
        case Whole.HUGE:
            shifts = rng.integers(0, high.bit_length(), shape) * rng.integers(0, 2, shape)
            values = np.asarray(rng.integers(low, high, shape, endpoint=True) >> shifts)
            if values.size > 2:
                values.flat[:2] = low, high
        case Whole.LANDMARKS:
            near = [
                int(mark) + step for mark in (0, *marks) if abs(mark) < 2**61 for step in (0, 1, -1)
            ]
            values = np.resize(rng.permutation([*near, *np.negative(near)]), shape)
    return np.asarray(np.clip(values, low, high)).astype(dtype)


def bounded(rng: Rng, shape: tuple[int, ...], low: int, high: int, whole: Whole) -> Array:
    """Integers from `low` to `high`, with both ends among them where there is room."""
    if whole in (Whole.LEAST, Whole.GREATEST):
        return np.full(shape, high if whole is Whole.GREATEST else max(low, 0))
    values = np.asarray(rng.integers(low, max(low, high), shape, endpoint=True))
    if values.size > 1:
        values.flat[0] = high
    if values.size > 2:
        values.flat[-1] = low
    return values


def mask(rng: Rng, shape: tuple[int, ...], whole: Whole) -> Array:
    """Ordinarily, rows that are padded on the right."""
    if whole in (Whole.LEAST, Whole.GREATEST):
        return np.full(shape, whole is Whole.GREATEST)
    if whole is not Whole.ORDINARY or not shape or shape[-1] < 2:
        return np.asarray(rng.random(shape) < 0.6)
    lengths = rng.integers((shape[-1] + 1) // 2, shape[-1], (*shape[:-1], 1))
    if lengths.size > 1:
        lengths.flat[0] = shape[-1]
    return np.arange(shape[-1]) < lengths
