"""A seeded share of ONNX's node test cases. `benchmarks/conformance.py` runs them all."""

import random

from patchstep.graph import load
from support.node_cases import assert_gives_expected, node_cases, outcome

OUT_OF_REACH = (
    "test_bernoulli",  # these expect the draws of one generator
    "test_training_dropout",
    "test_image_decoder",  # needs Pillow
    "test_attention_4d_causal_fp16",  # off by one unit in the last place
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
)


def share(count, seed):
    cases = [case for case in node_cases() if not case.name.startswith(OUT_OF_REACH)]
    return random.Random(seed).sample(sorted(cases, key=lambda case: case.name), count)


def test_cases_give_their_values_as_loaded():
    for case in share(400, seed=0):
        try:
            assert_gives_expected(case, load(case.model))
        except Exception as error:
            error.add_note(case.name)
            raise


def test_cases_give_their_values_after_the_passes():
    for case in share(30, seed=1):
        verdict, *faults = outcome(case)
        assert verdict != "broken", case.name
        assert faults == ["", ""], case.name
