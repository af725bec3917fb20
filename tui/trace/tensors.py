"""Tensors, cut down to what the Values view shows."""

import numpy as np

from ...graph import Fact
from ...graph.dtypes import Array
from .records import Comparison, Values

ROWS, COLUMNS, BINS = 6, 12, 22


def compare(sample: str, before: Array | None, after: Array | None) -> Comparison:
    """The heat maps show the part where the two differ most."""
    tensors = {name: t for name, t in (("before", before), ("after", after)) if t is not None}
    numbers = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
    shown = next(reversed(numbers.values()))
    centre = (0,) * shown.ndim
    if len(numbers) == 2 and numbers["before"].shape == shown.shape:
        error = numbers["error"] = _error(numbers["before"], shown)
        if error.size:
            centre = tuple(map(int, np.unravel_index(np.argmax(error), error.shape)))
    window = _window(shown.shape, centre)
    titles = {name: f"{name}  {_fact(tensor)}" for name, tensor in tensors.items()}
    if before is None and after is not None:
        titles["after"] = f"value  {_fact(after)}"
    values = {
        name: _values(
            titles.get(name, name),
            array,
            window if array.shape == shown.shape else _window(array.shape, (0,) * array.ndim),
        )
        for name, array in numbers.items()
    }
    where = ", ".join(
        f"{s.start}:{s.stop}" if s.stop - s.start != 1 else str(s.start) for s in window
    )
    part = f"showing [{where}]" if shown[window].size < shown.size else ""
    return Comparison(sample, part, *map(values.get, ("before", "after", "error")))


def _fact(tensor: Array) -> str:
    return repr(Fact.of(tensor)).replace(" ", "")


def _error(before: Array, after: Array) -> Array:
    same = (before == after) | (np.isnan(before) & np.isnan(after))
    with np.errstate(all="ignore"):
        return np.where(same, 0.0, np.abs(after - before))


def _window(shape: tuple[int, ...], centre: tuple[int, ...]) -> tuple[slice, ...]:
    """The last two axes that have more than one position, around the centre."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    spans = dict(zip(reversed(long_axes), (COLUMNS, ROWS), strict=False))
    starts = [at // spans.get(axis, 1) * spans.get(axis, 1) for axis, at in enumerate(centre)]
    return tuple(
        slice(start, min(start + spans.get(axis, 1), shape[axis]))
        for axis, start in enumerate(starts)
    )


def _values(title: str, array: Array, window: tuple[slice, ...]) -> Values:
    finite = array[np.isfinite(array)]
    patch = np.asarray(array[window])
    across = next((size for size in reversed(patch.shape) if size > 1), 1)
    cells = tuple(map(tuple, patch.reshape(-1, across).tolist()))
    counts = (("NaN", np.isnan(array).sum()), ("infinite", np.isinf(array).sum()))
    oddities = tuple((name, f"{number:,} of {array.size:,}") for name, number in counts if number)
    if not finite.size:
        return Values(title, oddities or (("empty", ""),), 0.0, 0.0, (), cells)
    low, high = float(finite.min()), float(finite.max())
    histogram: tuple[int, ...] = ()
    with np.errstate(all="ignore"):
        if high / 2 > low / 2:
            bins = ((finite / 2 - low / 2) / (high / 2 - low / 2) * BINS).astype(np.int64)
            histogram = tuple(np.bincount(bins.clip(0, BINS - 1), minlength=BINS).tolist())
        statistics = (
            ("range", f"{low:.4g} … {high:.4g}" if high > low else f"all {low:.6g}"),
            ("mean", f"{finite.mean():.3g} ± {finite.std():.3g}"),
            ("zeros", f"{np.count_nonzero(finite == 0):,} of {array.size:,}"),
        )
    return Values(title, statistics + oddities, low, high, histogram, cells)
