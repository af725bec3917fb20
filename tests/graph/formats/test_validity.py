"""The defects that the ONNX format tells, against what onnxruntime does as it loads."""

import onnx
import pytest

from patchstep.graph.formats.onnx.validity import defects_of
from tests.support.invalid_models import INVALID, INVALID_BUT_LOADED, VALID, is_loaded
from tests.support.node_cases import node_cases


@pytest.mark.parametrize("name", INVALID)
def test_what_onnxruntime_refuses_breaks_one_rule(name):
    rule, model = INVALID[name]
    assert not is_loaded(model)
    assert {each.rule for each in defects_of(model)} == {rule}


@pytest.mark.parametrize("name", INVALID_BUT_LOADED)
def test_what_only_onnx_refuses_is_a_defect_too(name):
    rule, model = INVALID_BUT_LOADED[name]
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(model, full_check=True)
    assert [each.rule for each in defects_of(model)] == [rule]


@pytest.mark.parametrize("name", VALID)
def test_an_oddity_that_onnxruntime_loads_is_none(name):
    assert is_loaded(VALID[name])
    assert defects_of(VALID[name]) == []


def test_the_cases_of_onnx_itself_have_none():
    assert {case.name: found for case in node_cases() if (found := defects_of(case.model))} == {}
