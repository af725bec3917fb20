"""What the prover takes each op to compute and to accept, against the op's kernel."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

from patchstep.graph import EvaluationError, InputError, Undetermined, evaluate, load
from patchstep.graph.dtypes import is_float, is_integer
from patchstep.graph.ops.scalars import BINARY, UNARY
from patchstep.graph.symbolic import value_of
from patchstep.graph.traits import Trait
from patchstep.passes.prove import Strength
from patchstep.passes.prove.arithmetic import ScalarTerms
from patchstep.passes.prove.encoding import Encoder, Needs
from patchstep.passes.prove.values import Typed
from support.generated import random_model
from support.op_cases import CASES, case_id, case_inputs, case_model
from support.oracle import random_inputs
from support.proofs import Opaque, TermValues

POSITIONS = 4  # of each output


def encoded(graph, strength):
    encoder = Encoder(ScalarTerms(strength))
    encoder.tensors.update((wire, encoder.unknown(wire, wire.fact)) for wire in graph.inputs)
    encoder.add(graph.nodes, {})
    return encoder


def compared_elements(graph, strength, inputs, sizes):
    """Asserts that the terms for the outputs have the kernels' values, and counts them."""
    encoder, rng = encoded(graph, strength), np.random.default_rng(0)
    terms, count = encoder.terms, 0
    values = TermValues(terms, {wire: inputs[wire.name] for wire in graph.inputs}, sizes)
    for name, expected in evaluate(graph, inputs).items():
        tensor = encoder.tensors[graph.outputs[name]]
        at = [terms.unknown_place() for _ in tensor.fact.shape]
        terms.lengths.update(zip(at, map(terms.dim, tensor.fact.shape), strict=True))
        term = tensor.read(at)
        for flat in rng.permutation(expected.size)[:POSITIONS]:
            position = tuple(map(int, np.unravel_index(flat, expected.shape)))
            with suppress(Opaque), np.errstate(all="ignore"):
                found = values.at(term, dict(zip(at, position, strict=True)))
                assert float(found) == pytest.approx(
                    float(expected[position]), rel=2e-3, abs=1e-4, nan_ok=True
                ), (name, position)
                count += 1
    return count


@pytest.mark.parametrize("strength", Strength)
def test_the_terms_of_each_op_have_the_values_of_its_kernel(strength):
    compared = 0
    for case in CASES:
        proto, sizes = case_model(case), {"N": 2, "M": 4}
        with suppress(Undetermined):
            try:
                compared += bool(
                    compared_elements(load(proto), strength, case_inputs(proto, sizes), sizes)
                )
            except AssertionError as error:
                raise AssertionError(case) from error
    assert compared > len(CASES) // 2


@pytest.mark.parametrize("seed", range(20))
def test_the_terms_of_a_random_graph_have_its_values(seed):
    proto = random_model(seed, least=3)
    for strength, sizes in zip(Strength, ({"N": 1, "M": 4}, {"N": 5, "M": 3}), strict=True):
        with suppress(EvaluationError):
            compared_elements(load(proto), strength, random_inputs(proto, sizes), sizes)


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_an_op_runs_just_where_its_requirements_hold(case):
    proto = case_model(case)
    graph = load(proto)
    try:
        needs = Needs.joined(encoded(graph, Strength.BITS).needs.values())
    except Undetermined:
        return
    for n, m in itertools.product((0, 1, 3), (0, 1, 4)):
        sizes = {"N": n, "M": m}
        inputs = case_inputs(proto, sizes)
        try:
            outputs = evaluate(graph, inputs)
        except InputError:  # the reader has found a size's least value
            continue
        except EvaluationError:
            met = all(each.holds(sizes) for each in needs.sizes)
            assert not met or needs.accepted or needs.indices, sizes
            continue
        assert [x for x in needs.sizes if not x.holds(sizes)] == [], sizes
        for name, wire in graph.outputs.items():
            with suppress(KeyError, Undetermined):
                assert outputs[name].shape == tuple(value_of(x, sizes) for x in wire.fact.shape)


def special_values(dtype):
    if is_float(dtype):
        limits = np.finfo(dtype)
        plain = [0.0, 0.5, 1, 2.5, np.inf, limits.max, limits.smallest_subnormal]
        return np.array([*plain, *(-x for x in plain), np.nan], dtype)
    if not is_integer(dtype):
        return np.array([False, True])
    limits = np.iinfo(dtype)
    candidates = limits.min, -7, -2, -1, 0, 1, 2, 3, 7, limits.max
    return np.array([x for x in dict.fromkeys(candidates) if x >= limits.min], dtype)


def assert_same(found, expected):
    """Bit for bit, but any NaN is as good as another."""
    found, expected = np.broadcast_arrays(found, expected)
    np.testing.assert_array_equal(found, expected)
    if is_float(found.dtype):
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(found)].all()


def dtypes_of(name):
    if name in ("and", "or", "xor", "not"):
        return [np.dtype(bool)]
    whole = [np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.int64)]
    floats = [np.dtype(np.float32), np.dtype(np.float64)]
    if name.startswith(("bitwise", "shift")):
        return whole
    return whole + floats if name in BINARY or name in ("abs", "neg", "relu", "sign") else floats


@np.errstate(all="ignore")
@pytest.mark.parametrize("name", UNARY)
def test_the_laws_of_a_unary_function_hold(name):
    function = UNARY[name]
    for dtype in dtypes_of(name):
        x = special_values(dtype)
        y = function.compute(x)
        if Trait.IDEMPOTENT in function.traits:
            assert_same(function.compute(y), y)
        if Trait.INVOLUTION in function.traits:
            assert_same(function.compute(y), x)
        if is_float(y.dtype):
            terms = ScalarTerms(Strength.REALS)
            term = terms.apply(function, [Typed(terms.unknown("x", dtype), dtype)], dtype)
            low, high = terms.ranges.get(term.data, (None, None))
            assert low is None or not (y < low).any()
            assert high is None or not (y > high).any()


@np.errstate(all="ignore")
@pytest.mark.parametrize("name", BINARY)
def test_the_laws_of_a_binary_function_hold(name):
    function = BINARY[name]
    for dtype in dtypes_of(name):
        values = special_values(dtype)
        x, y = np.meshgrid(values, values)
        if Trait.COMMUTES in function.traits or function.mirror:
            swapped = BINARY[function.mirror or name].compute(y, x)
            assert_same(function.compute(x, y), swapped)
        terms = ScalarTerms(Strength.BITS)
        unknown = Typed(terms.unknown("x", dtype), dtype)
        neutral = [
            value
            for value in values
            if terms.apply(function, [unknown, Typed(terms.constant(value, dtype), dtype)], dtype)
            is unknown.term
        ]
        assert neutral or function.neutral is None or not is_float(dtype)
        for value in neutral:
            assert_same(function.compute(values, np.full_like(values, value)), values)


@np.errstate(all="ignore")
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_integers_and_booleans_are_exact(name):
    function = (UNARY | BINARY)[name]
    for dtype in (each for each in dtypes_of(name) if not is_float(each)):
        terms, arity = ScalarTerms(Strength.BITS), 1 + (name in BINARY)
        operands = [Typed(terms.unknown(k, dtype), dtype) for k in range(arity)]
        result = np.asarray(function.compute(*[np.ones(1, dtype)] * arity)).dtype
        term = terms.apply(function, operands, result)
        if term.head == "call":
            continue
        for given in itertools.product(special_values(dtype), repeat=arity):
            if function.divisor is None or given[function.divisor]:
                known = {x.term: value.item() for x, value in zip(operands, given, strict=True)}
                expected = function.compute(*(np.array([value]) for value in given)).item()
                assert TermValues(terms, {}, {}).at(term, known) == expected, given
