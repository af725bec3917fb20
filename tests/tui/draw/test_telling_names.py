import pytest

from patchstep.tui.draw.names import TellingNames

PRODUCTS = [f"/encoder/layer.0/attention/self/{part}/MatMul" for part in ("query", "key", "value")]
NORMS = [
    f"/encoder/layer.{layer}/{block}output/LayerNorm/Add_1"
    for layer in range(6)
    for block in ("", "attention/")
]


def test_the_scopes_that_all_share_go_first():
    assert TellingNames(PRODUCTS)(PRODUCTS[0], 15) == "…/query/MatMul"


@pytest.mark.parametrize(("names", "width"), [(PRODUCTS, 6), (PRODUCTS, 20), (NORMS, 22)])
def test_short_names_stay_apart(names, width):
    short = [TellingNames(names)(name, width) for name in names]
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= width
