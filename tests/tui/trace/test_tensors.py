import ml_dtypes
import numpy as np
import pytest

from patchstep.tui.draw.text import Drawing, widest
from patchstep.tui.draw.values import draw_comparison, element_at, viewport_of
from patchstep.tui.draw.viewport import Viewpoint
from patchstep.tui.trace.expressions import evaluate_expression
from patchstep.tui.trace.tensors import Tensors, TensorSource
from patchstep.tui.trace.values import ABSENT, INFINITE, NAN, ZERO


def seen(before, after, size=(76, 17), **point):
    """As the debugger does it: the first window tells the shape, and the second has the cells."""
    tensors, point = Tensors(TensorSource("y"), before, after), Viewpoint(**point)
    port = viewport_of(tensors.comparison(), point, *size)
    comparison = tensors.comparison(port.crop)
    assert port.is_covered_by(comparison.window)
    lines = draw_comparison(comparison, *size, point)
    assert widest(lines) <= size[0] and len(lines) <= size[1]
    return comparison, element_at(comparison, port), str(Drawing(lines))


def test_it_opens_at_the_largest_error_unless_told_where():
    before = np.zeros((3, 400, 500), np.float32)
    after = before.copy()
    after[2, 319, 30] = 0.1
    comparison, element, _ = seen(before, after)
    assert element.position == (2, 319, 30)
    assert element.numbers == {"before": "0.0", "after": "0.1", "difference": "0.1"}
    assert sum(comparison.tensors[1].histogram) == after.size
    assert Tensors(TensorSource(), before, after, (1, 2, 3)).comparison().start == (1, 2, 3)


@pytest.mark.parametrize("shape", [(1, 128, 5003), (50_257,)])
def test_one_bad_element_is_kept_at_every_zoom(shape):
    before = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    after = np.nextafter(before, 9)
    place = tuple(size * 2 // 3 for size in shape)
    after[place] += 1e-3
    for zoom in range(12):
        comparison, element, _ = seen(before, after, zoom=zoom)
        assert element.position == place
        assert sum(level > ZERO + 1 for level in comparison.window.levels[2]) == 1


def test_a_new_nan_is_an_error_and_an_old_one_is_not():
    before, after = np.array([np.nan, 1, 2, np.inf]), np.array([np.nan, np.nan, -9, np.inf])
    comparison, element, text = seen(before, after, numbers=False)
    assert element.position == (1,)
    assert list(comparison.window.levels[1]) == [NAN, NAN, 0, INFINITE]
    assert list(comparison.window.levels[2]) == [ZERO, NAN, 0, ZERO]
    assert "NN" in text and "∞∞" in text and "##" in text


def test_large_integers_stay_exact():
    _, element, _ = seen(np.array([5, 2**62 + 1]), np.array([5, 2**62]))
    assert list(element.numbers.values()) == [str(2**62 + 1), str(2**62), "-1"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_cursor_tells_a_float_exactly(dtype):
    for value in (*np.random.default_rng(1).normal(size=20) * 1000, 0.5, 65504, 1e-7, -0.0):
        _, element, _ = seen(None, np.array(value, dtype))
        assert dtype(element.numbers["value"]).tobytes() == dtype(value).tobytes()


def test_sides_of_different_shapes():
    comparison, element, text = seen(np.ones((2, 3)), np.ones((3, 2)), position=(2, 0))
    assert element.numbers == {"after": "1.0"}
    assert [levels.count(ABSENT) for levels in comparison.window.levels] == [3, 3, 5]
    assert "before none" in text


def test_any_two_axes_show_the_right_elements():
    tensor = np.arange(2 * 3 * 4 * 5 * 6).reshape(2, 3, 4, 5, 6)
    comparison, element, _ = seen(None, tensor, axes=(3, 1), position=(1, 2, 3, 4, 5))
    assert list(comparison.window.numbers[0]) == tensor[1, :, 3, :, 5].T.ravel().tolist()
    assert element.numbers == {"value": str(tensor[1, 2, 3, 4, 5])}


@pytest.mark.parametrize(
    "tensor",
    [
        np.array(3),
        np.zeros((2, 0)),
        np.zeros((0, 3, 4)),
        np.array([True, False]),
        np.array([np.inf, np.nan]),
        np.array([-1.7e308, 1.7e308]),
        np.array([2**64 - 1], np.uint64),
        np.ones((1, 30, 1), np.float16),
        np.ones((40, 40), ml_dtypes.bfloat16),
        np.ones(3, ml_dtypes.int4),
        np.ones(3, ml_dtypes.float8_e4m3fn),
    ],
    ids=lambda tensor: f"{tensor.dtype}{tensor.shape}",
)
def test_odd_tensors_are_drawn(tensor):
    for other in (None, tensor.copy(), np.arange(4)):
        for size in (37, 12), (76, 17), (123, 36):
            for numbers in True, False:
                text = seen(other, tensor, size, numbers=numbers, zoom=1)[2]
                assert ("value" if other is None else "after") in text


def test_an_expression_cannot_change_what_it_reads():
    value = np.zeros(3)

    def run(text):
        return evaluate_expression(text, lambda: value, lambda: value, {"max": value}.__getitem__)

    with pytest.raises(ValueError, match="read-only"):
        run("after.fill(1)")
    run("wires['max'].base.fill(1)")
    assert not value.any()
    assert (run("len(max)"), run("max(1, 2)")) == (3, 2)
    with pytest.raises(ValueError, match=r"^NameError: no wire is named 'z' at this step$"):
        run("wires['z']")
