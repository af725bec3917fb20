import pytest

from patchstep.graph.numbering import Numbering
from support.text import model

TEXT = """g (float[2] x, float[2] w) => (float[2] a) <float k = {0.0}, float m = {-0.0}> {
    a = Exp(x)  b = Exp(x)  e = Exp(w)
    c = Add(a, x)  d = Add(x, b)  f = Sub(a, x)  h = Sub(x, a)
    l = Constant <value_float = 0.0> ()
    r = RandomNormalLike(x)  s = RandomNormalLike(x) }"""


def equal(left, right, given=()):
    graph = model(TEXT)
    numbering = Numbering(map(graph.wire, given))
    return numbering[graph.wire(left)] == numbering[graph.wire(right)]


@pytest.mark.parametrize("pair", ["ab", "kl"])
def test_equal_ops_on_equal_inputs_and_equal_literals_share_a_number(pair):
    assert equal(*pair)


@pytest.mark.parametrize("pair", ["xw", "ae", "km", "rs", "fh", "cd"])
def test_other_wires_do_not(pair):
    assert not equal(*pair)


def test_a_given_wire_is_a_value_of_its_own():
    assert not equal("a", "b", given="a")
