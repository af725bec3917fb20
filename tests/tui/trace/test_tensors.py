import numpy as np
import pytest

from patchstep.tui.draw.text import Drawing, widest
from patchstep.tui.draw.values import draw_comparison
from patchstep.tui.trace.tensors import compare


def test_the_heat_maps_show_the_largest_error():
    before = np.zeros((3, 40, 50), np.float32)
    after = before.copy()
    after[2, 19, 30] = 5
    comparison = compare("", before, after)
    assert comparison.window == "showing [2, 18:24, 24:36]"
    assert comparison.error.cells[1][6] == 5
    assert sum(comparison.after.histogram) == after.size


def test_a_new_nan_is_an_error_and_an_old_one_is_not():
    error = compare("", np.array([np.nan, 1, 2]), np.array([np.nan, np.nan, 9])).error
    assert ("NaN", "1 of 3") in error.statistics
    assert error.cells[0][::2] == (0, 7)


@pytest.mark.parametrize(
    "tensor",
    [
        np.array(3),
        np.zeros((2, 0)),
        np.array([True, False]),
        np.array([np.inf, np.nan]),
        np.array([-1.7e308, 1.7e308]),
        np.ones((1, 30, 1), np.float16),
    ],
    ids=repr,
)
def test_odd_tensors_are_drawn(tensor):
    for other in (None, tensor, np.arange(4)):
        lines = draw_comparison(compare("sample", other, tensor), 76)
        assert ("value" if other is None else "after") in str(Drawing(lines))
        assert widest(lines) <= 76
