import numpy as np

from patchstep.graph import Op
from patchstep.graph.ops import Const


class Scale(Op):
    by: object


def test_ops_are_equal_by_content():
    assert Scale(2.0) == Scale(2.0)
    assert Scale(float("nan")) == Scale(float("nan"))
    assert len({Scale(0.0), Scale(-0.0), Scale(0), Scale(False)}) == 4


def test_constants_differ_by_any_bit_dtype_or_shape():
    zeros = np.zeros(1000, np.float32)
    one_sign = zeros.copy()
    one_sign[501] = -0.0
    others = [one_sign, zeros.view(np.int32), zeros.reshape(10, 100)]
    assert Const(zeros) == Const(zeros.copy())
    assert all(Const(zeros) != Const(other) for other in others)
