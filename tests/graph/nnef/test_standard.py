"""The standard's operations that tract lacks or reads differently, against their definitions."""

import numpy as np
import pytest

from support.nnef import assert_close, document, normal, run, write

x, w = normal(1, 2, 5), normal(2, 2, 2)
PAIRS = "size = [1, 1, 2], stride = [1, 1, 2], padding = [(0, 0), (0, 0), (0, -1)]"
pairs = x[..., :4].reshape(1, 2, 2, 2)
squares = np.pad(x * x, [(0, 0), (0, 1), (0, 0)])


def padded(mode):
    return np.pad(x, [(0, 0), (0, 0), (1, 0)], mode)


def convolved(y):
    return np.einsum("oik,bink->bon", w, np.lib.stride_tricks.sliding_window_view(y, 2, axis=2))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = constant(shape = [2, 1], value = [3.0]);", np.full((2, 1), 3, np.float32)),
        ("y = constant<integer>(shape = [1, 2], value = [3, 4]);", np.array([[3, 4]])),
        ("[a, y] = split(x, axis = 2, ratios = [2, 3]);", x[..., 2:]),
        ("y = add_n(copy_n(x, times = 3));", 3 * x),
        ("y = transpose(x, axes = [1, 0]);", x.transpose(1, 0, 2)),
        ("y = slice(x, axes = [2], begin = [0], end = [0]);", x),
        ("y = slice(x, axes = [2], begin = [3], end = [0], stride = [-2]);", x[..., 3:0:-2]),
        ("y = slice(x, axes = [2], begin = [-1], end = [-6], stride = [-1]);", x[..., ::-1]),
        (
            "y = pad(x, padding = [(0, 0), (0, 0), (1, -2)], border = 'reflect-even');",
            padded("symmetric")[..., :-2],
        ),
        ("y = slice(x, axes = [2, 1], begin = [-3, 0], end = [0, -1]);", x[:, :-1, -3:]),
        ("y = gather(x, [4, 0], axis = 2);", x[..., [4, 0]]),
        ("y = rcp(x);", 1 / x),
        ("y = gelu(x);", x / (1 + np.exp(-1.702 * x))),
        ("y = selu(x, alpha = 2.0, lambda = 3.0);", 3 * np.where(x < 0, 2 * np.expm1(x), x)),
        ("y = argmax_reduce(x, axes = [1, 2]);", x.argmax().reshape(1, 1, 1)),
        ("y = conv(x, w, padding = [(1, 0)], border = 'replicate');", convolved(padded("edge"))),
        ("y = deconv(x, w, stride = [2]);", np.einsum("iok,bin->bonk", w, x).reshape(1, 2, 10)),
        (f"y = argmax_pool(x, {PAIRS});", pairs.argmax(3)),
        (f"y = sample(-x, argmax_pool(x, {PAIRS}), {PAIRS});", -pairs.max(3)),
        (f"y = rms_pool(x, {PAIRS});", np.sqrt((pairs**2).mean(3))),
        (
            "y = debox(x, size = [1, 1, 2], normalize = true);",
            (x + padded("constant")[..., :-1]) / 2,
        ),
        ("y = nearest_downsample(x, factor = [2]);", x[..., ::2]),
        ("y = area_downsample(x, factor = [2]);", pairs.mean(3)),
        (
            "y = local_response_normalization(x, size = [1, 2, 1]);",
            x / np.sqrt(1 + (squares[:, :2] + squares[:, 1:]) / 2),
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_operation(tmp_path, body, expected):
    inputs = {"x": x, "w": w}
    assert_close(run(write(tmp_path, document(body, inputs, head="")), inputs), [expected])
