"""The kinds of values that samples are made of. Each is there for a kind of fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache

import ml_dtypes
import numpy as np

from ...graph.dtypes import Array, DType
from .rounding import precision

_FARTHEST = 1e13  # the square of a far larger value overflows, in right rewrites too

Rng = np.random.Generator
Floats = Callable[[Rng, tuple[int, ...], Sequence[float]], Array]


class Integers(Enum):
    """What a distribution does with integers and masks."""

    ORDINARY = "ordinary values"
    SIGNED = "small integers of either sign"
    LEAST = "the least valid integers"
    GREATEST = "the greatest valid integers"
    LARGE = "large integers"
    HUGE = "integers from all over their range"
    CONSTANTS = "integers next to the graph's constants"


@dataclass(frozen=True)
class Distribution:
    description: str
    floats: Floats
    whole: Integers = Integers.SIGNED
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


def _at_constants(rng: Rng, shape: tuple[int, ...], constants: Sequence[float]) -> Array:
    floats = np.array(constants, float)
    return np.resize(rng.permutation([0.0, -0.0, 1.0, -1.0, *floats, *-floats]), shape)


def _near_constants(rng: Rng, shape: tuple[int, ...], constants: Sequence[float]) -> Array:
    factors = [2, 3, 4, 5, 7, 0.5, 1.5, 2.5, -1, -2, 0.999, 1.001, 0.9, 1.1]
    return rng.choice([1.0, *constants], shape) * rng.choice(factors, shape)


def _not_finite(rng: Rng, shape: tuple[int, ...], _: Sequence[float]) -> Array:
    odd = np.resize(rng.permutation([np.nan, np.inf, -np.inf]), shape)
    return np.where(rng.random(shape) < 0.5, odd, normal(rng, shape))


ORDINARY = Distribution("ordinary values", scaled(1), Integers.ORDINARY, overrides=False)
WIDE = Distribution("values of both signs, a few times larger than usual", scaled(5))
POSITIVE = Distribution("positive values", _signed(1), Integers.ORDINARY)
MIXED = Distribution("values of mixed magnitudes", _mixed, Integers.LARGE)
ZEROS = Distribution("all zeros", scaled(0, -0.0), Integers.LEAST)  # of either sign
TINY = Distribution("tiny values", scaled(1e-3), Integers.ORDINARY)
LARGE = Distribution("large values", scaled(100), Integers.LARGE)
HUGE = Distribution("huge values", scaled(1e4), Integers.HUGE)
AT_CONSTANTS = Distribution(
    "the graph's own constants as values", _at_constants, Integers.CONSTANTS
)
NEAR_CONSTANTS = Distribution(
    "multiples of the graph's constants", _near_constants, Integers.CONSTANTS
)
HALVES = Distribution("ties, halves and zeros", _halves)
NOT_FINITE = Distribution(
    "NaN and infinity, which the model tests for", _not_finite, Integers.ORDINARY
)
TAME = Distribution("positive values and ones", _signed(1), Integers.GREATEST, overrides=False)
ASSORTED = Distribution("another kind of value in each input", scaled(1))

ALL = (
    MIXED,
    HALVES,
    ZEROS,
    LARGE,
    TINY,
    AT_CONSTANTS,
    POSITIVE,
    HUGE,
    Distribution("negative values", _signed(-1)),
    Distribution("rows that are zero or constant", _flat_rows),
    NEAR_CONSTANTS,
    Distribution("all ones", scaled(0, 1), Integers.GREATEST),
    Distribution("values near zero", scaled(1e-6), Integers.ORDINARY),
    Distribution("whole numbers", _integers, Integers.LARGE),
    Distribution("values far from their mean of 1000", scaled(1, 1000), Integers.GREATEST),
    Distribution("values in the tens", scaled(20)),
    Distribution("small values", scaled(0.05), Integers.ORDINARY, overrides=False),
    Distribution("values far below zero", scaled(10, -200), Integers.HUGE),
)


def beyond_the_usual(constants: Sequence[float]) -> list[Distribution]:
    """A distribution for each far magnitude at which the graph has a constant."""
    powers = {
        round(float(np.log10(abs(mark)))) for mark in constants if 1e-14 < abs(mark) < _FARTHEST
    }
    far = sorted((power for power in powers if not -6 <= power <= 3), key=abs)[:3]
    return [
        Distribution(f"values of about 1e{power}", scaled(3 * 10.0**power), Integers.HUGE)
        for power in far
    ]


def each_constant(constants: Sequence[float]) -> list[Distribution]:
    """A scalar cannot hold many values at once, so it takes the graph's constants in turn."""
    usable = [mark for mark in constants if abs(mark) < _FARTHEST][:6]
    return [Distribution(f"the constant {m:.7g} as a value", scaled(1), constant=m) for m in usable]


def as_floats(values: Array, dtype: DType) -> Array:
    """Finite, and far enough from the largest value that a few of them can be added."""
    values = np.where(np.abs(values) < 100 * _FARTHEST, values, 1)  # such as a mask's -1e30
    limit, peak = precision(dtype).largest / 32, float(np.abs(values).max(initial=0))
    return np.asarray(values * (limit / peak) if peak > limit else values, dtype)


def integers(
    rng: Rng, shape: tuple[int, ...], dtype: DType, whole: Integers, constants: Sequence[float]
) -> Array:
    """Integers that nothing in the graph bounds."""
    limits = ml_dtypes.iinfo(dtype)
    low, high = max(int(limits.min), -(2**62)), min(int(limits.max), 2**62)
    match whole:
        case Integers.ORDINARY:
            values = rng.integers(0, 10, shape)
        case Integers.SIGNED:
            values = rng.integers(-9 if low else 0, 10 if low else 20, shape)
        case Integers.LEAST | Integers.GREATEST:
            values = np.full(shape, int(whole is Integers.GREATEST))
        case Integers.LARGE:
            values = rng.integers(max(low, -1000), min(high, 1000), shape, endpoint=True)
        case Integers.HUGE:
            shifts = rng.integers(0, high.bit_length(), shape) * rng.integers(0, 2, shape)
            values = np.asarray(rng.integers(low, high, shape, endpoint=True) >> shifts)
            if values.size > 2:
                values.flat[:2] = low, high
        case Integers.CONSTANTS:
            near = [
                int(mark) + step
                for mark in (0, *constants)
                if abs(mark) < 2**61
                for step in (0, 1, -1)
            ]
            values = np.resize(rng.permutation([*near, *np.negative(near)]), shape)
    return np.asarray(np.clip(values, low, high)).astype(dtype)


def bounded(rng: Rng, shape: tuple[int, ...], low: int, high: int, whole: Integers) -> Array:
    """Integers from `low` to `high`, with both ends among them where there is room."""
    if whole in (Integers.LEAST, Integers.GREATEST):
        return np.full(shape, high if whole is Integers.GREATEST else max(low, 0))
    values = np.asarray(rng.integers(low, max(low, high), shape, endpoint=True))
    if values.size > 1:
        values.flat[0] = high
    if values.size > 2:
        values.flat[-1] = low
    return values


def mask(rng: Rng, shape: tuple[int, ...], whole: Integers) -> Array:
    """Ordinarily, rows that are padded on the right."""
    if whole in (Integers.LEAST, Integers.GREATEST):
        return np.full(shape, whole is Integers.GREATEST)
    if whole is not Integers.ORDINARY or not shape or shape[-1] < 2:
        return np.asarray(rng.random(shape) < 0.6)
    lengths = rng.integers((shape[-1] + 1) // 2, shape[-1], (*shape[:-1], 1))
    if lengths.size > 1:
        lengths.flat[0] = shape[-1]
    return np.arange(shape[-1]) < lengths
