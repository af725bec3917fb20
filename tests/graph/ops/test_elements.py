"""Each core op's element against its kernel, and the traits that follow from it."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from patchstep.graph import Builder, Context, Fact, Op, load, ops
from patchstep.graph.element import Apply, Choice, Fold, Lookup, Number, Read, Regrouped
from patchstep.graph.evaluator import compute
from patchstep.graph.feeds import bind_inputs
from patchstep.graph.symbolic import value_of
from patchstep.graph.traits import Purpose, Trait, Use
from patchstep.passes import optimize
from support.op_cases import CASES, case_inputs, case_model

FOLDS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "tuple": np.asarray,
    "logsumexp": logsumexp,
}


def value(element, inputs, output, names):
    def inner(part, more=None):
        return value(part, inputs, output, names | (more or {}))

    def place(each):
        if isinstance(each, Lookup):
            return int(inner(each.index))
        assert value_of(each, names) >= 0
        return value_of(each, names)

    match element:
        case Read(slot, at):
            return inputs[slot][tuple(map(place, at))]
        case Regrouped():
            at = [names[f"i{axis}"] for axis in range(output.ndim)]
            return inputs[0].flat[np.ravel_multi_index(at, output.shape) if at else 0]
        case Number(number):
            return output.dtype.type(value_of(number, names))
        case Apply(function, operands):
            return function.compute(*(np.asarray(inner(each)) for each in operands))
        case Choice(limits, then, otherwise):
            return inner(then if all(value_of(each, names) >= 0 for each in limits) else otherwise)
        case Fold(kind, over, term):
            points = itertools.product(*(range(value_of(length, names)) for _, length in over))
            variables = [variable.name for variable, _ in over]
            terms = [inner(term, dict(zip(variables, each, strict=True))) for each in points]
            return FOLDS[kind]([each for each in terms if each is not None])
    return None


def check(node, inputs, output, sizes):
    element = node.op.element(node.input_facts, node.output.fact)
    rng = np.random.default_rng(0)
    for flat in {0, output.size - 1, *rng.integers(output.size, size=6)}:
        at = np.unravel_index(flat, output.shape)
        with np.errstate(all="ignore"):
            found = value(element, inputs, output, sizes | {f"i{k}": i for k, i in enumerate(at)})
        found = np.asarray(found).astype(output.dtype)
        np.testing.assert_allclose(found.astype(float), output[at].astype(float), 5e-3, 5e-3)


def test_every_element_gives_what_its_kernel_does():
    tried = set()
    for seed, case in enumerate(CASES):
        model = case_model(case)
        graph = optimize(load(model), check=False, passes=["expand"]).graph
        values, sizes = bind_inputs(graph, case_inputs(model, {"N": 3, "M": 5}, seed))
        compute(list(graph.outputs.values()), values, Context(sizes), keep=True)
        for node in graph.nodes:
            core = type(node.op).__name__ in ops.__all__ and type(node.op).element is not Op.element
            arrays = [values.get(wire) for wire in (*node.inputs, node.output)]
            known = all(
                w.fact.known and not any(getattr(d, "runtime", 0) for d in w.fact.shape)
                for w in (*node.inputs, node.output)
            )
            if core and known and all(getattr(x, "size", 0) and x.dtype != object for x in arrays):
                check(node, arrays[:-1], arrays[-1], sizes)
                tried.add(type(node.op))
    exported = (getattr(ops, name) for name in ops.__all__)
    kinds = {each for each in exported if issubclass(each, Op) and each.run is not Op.run}
    assert kinds - tried == {ops.Source, ops.Const, ops.Pack, ops.Item}


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap", "symmetric"])
@pytest.mark.parametrize("length", [1, 2, 4])
def test_pads_wider_than_the_axis(mode, length):
    builder, inputs = Builder(), [np.arange(1.0, length + 1), np.array(9.0)]
    wires = [builder.source("x", Fact(x.dtype, x.shape)) for x in inputs]
    node = builder.add_node(ops.Pad(((5, 7),), mode), wires)
    check(node, inputs, node.op.run(inputs, Context())[0], {})


def traits(case):
    return load(case_model(case)).outputs["y"].node.traits


def test_a_file_op_has_the_traits_of_its_expansion():
    assert Trait.MOVES in traits("21 | x[N,3] | y = Flatten(x)")
    assert Trait.COMMUTES in traits("21 | x[N,3] | y = Add(x, x)")
    assert Trait.COMMUTES not in traits("21 | x[N,3] | y = Sub(x, x)")
    assert Trait.JUMPS in traits("21 | x[N,3] | y = Floor(x)")
    assert traits("21 | x[N,3] | y = Shape(x)").uses == (Use(0, Purpose.MEASURED),)
    norm = traits("21 | x[N,3] | y = LayerNormalization(x, f(1,2,3))")
    assert (norm.terms, Trait.POLE in norm, Trait.POLYNOMIAL in norm) == (3, True, False)
    product = traits("21 | a[2,3] b[3,4] | y = MatMul(a, b)")
    assert (product.terms, product.operations, Trait.CONTRACTS in product) == (3, 24, True)
    assert Use(1, Purpose.INDEX, 5) in traits("21 | x[5,3] | y = Gather(x, #1)").uses
