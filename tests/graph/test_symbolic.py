import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from patchstep.graph.symbolic import (
    bounds,
    broadcast_dim,
    dim_max,
    dim_min,
    provably_differ,
    provably_le,
    substitute,
    symbol,
    value_of,
)

N, M = symbol("N"), symbol("M")
SIZES = [{"N": n, "M": m} for n, m in itertools.product([0, 1, 2, 3, 7, 12], repeat=2)]

# Each case is a dim with a plain function that says what it should mean.
leaves = st.one_of(
    st.integers(-4, 6).map(lambda k: (k, lambda sizes: k)),
    st.sampled_from([(N, lambda sizes: sizes["N"]), (M, lambda sizes: sizes["M"])]),
)


def joined(case):
    (ours, plain), (a, meaning_a), (b, meaning_b) = case
    return ours(a, b), lambda sizes: plain(meaning_a(sizes), meaning_b(sizes))


def grow(inner):
    arithmetic = [(each, each) for each in (operator.add, operator.sub, operator.mul)]
    functions = st.sampled_from([*arithmetic, (dim_min, min), (dim_max, max)])
    divisions = st.sampled_from([(each, each) for each in (operator.floordiv, operator.mod)])
    divisors = st.sampled_from(
        [(k, lambda sizes, k=k: k) for k in (2, 3, 4, 6, -2)] + [(M + 1, lambda s: s["M"] + 1)]
    )
    return (st.tuples(functions, inner, inner) | st.tuples(divisions, inner, divisors)).map(joined)


cases = st.recursive(leaves, grow, max_leaves=6)
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@seeded
@given(cases)
def test_simplifying_keeps_the_value(case):
    dim, meaning = case
    low, high = bounds(dim)
    for sizes in SIZES:
        assert low <= value_of(dim, sizes) == meaning(sizes) <= high


@seeded
@given(cases, cases)
def test_what_is_proved_is_true(left, right):
    pairs = [(left[1](sizes), right[1](sizes)) for sizes in SIZES]
    if provably_le(left[0], right[0]):
        assert all(a <= b for a, b in pairs)
    if provably_differ(left[0], right[0]):
        assert all(a != b for a, b in pairs)


def test_equal_polynomials_are_one_object():
    assert (N + 1) * M is N * M + M
    assert (N * M * 6) // (M * 2) is 3 * N
    assert N - N == 0


def test_proofs_see_through_clamps_and_halves():
    assert provably_le(dim_min(N, 2), dim_min(N, 4))
    assert provably_le(N, (N + 1) // 2 * 2)
    assert not provably_le(N, N // 2 * 2)
    assert provably_differ(2 * N - 1, 0)


def test_substitution_swaps():
    assert substitute(N - 2 * M, {N: M, M: N}) is M - 2 * N


def test_either_of_two_symbols_may_be_the_stretched_one():
    both = broadcast_dim(N, M)
    assert [value_of(both, {"N": n, "M": m}) for n, m in [(1, 5), (5, 1), (0, 1)]] == [5, 5, 0]
    assert broadcast_dim(N, dim_min(N, 512)) is N
    assert broadcast_dim(3, 4) is None


def test_names_are_never_parsed():
    for name in ["S", "E", "lambda", "past + 1", "__import__('os')"]:
        assert value_of(symbol(name) * 2, {name: 4}) == 8
        assert str(symbol(name)) == name
