"""Sound rewrites with one fault put into the new side, and whether that shows by brute force."""

import dataclasses
import itertools
import random
from contextlib import suppress

import numpy as np

from patchstep.graph import Builder, Context, EvaluationError, FileOp, Undetermined, apply, load
from patchstep.graph.dtypes import is_float
from patchstep.graph.errors import CONFLICTS
from patchstep.graph.evaluator import compute, schedule
from patchstep.graph.ops import ArgExtreme, Binary, Cumulative, Pad, Pool, Reduce, Unary
from patchstep.graph.ops.scalars import BINARY, UNARY
from patchstep.graph.rewrite import Site
from patchstep.graph.symbolic import Expr, dim_min, is_runtime, symbols_of, value_of
from patchstep.passes import optimize
from patchstep.passes.check import Checker, Judgement, Verdict

from .checking import replacing_all
from .generated import random_model
from .op_cases import CASES, case_model
from .rewrite_pairs import RIGHT, pair_of

_WORDS = {
    ("sum", "mean", "prod", "min", "max"): Reduce,
    ("sum", "prod"): Cumulative,
    ("min", "max"): ArgExtreme,
    ("mean", "max"): Pool,
    ("constant", "edge", "reflect", "wrap", "symmetric"): Pad,
    tuple(BINARY): Binary,
    tuple(UNARY): Unary,
}
_SPECIAL = (0.0, -0.0, 1.0, np.inf, -np.inf, np.nan)
_SIZES = (0, 1, 2, 3, 7)


def rewrites_by_passes(seed, monkeypatch):
    """Those of the default pipeline on a random graph, lowerings aside."""
    found = []

    def record(checker, patch, **_):
        rewrite = Site(checker.graph, patch).rewrite
        facts = [w.fact for x in (*rewrite.old, *rewrite.new) for w in (*x.inputs, *x.outputs)]
        sized = all(fact.known and not any(map(is_runtime, fact.shape)) for fact in facts)
        sized &= not any(is_runtime(d) for x in facts if x.symbolic is not None for d in x.dims())
        if sized and rewrite.pairs and rewrite.varies and not patch.lowers:
            found.append(rewrite)
        return apply(checker.graph, patch), Judgement(Verdict.EXACT)

    monkeypatch.setattr(Checker, "apply", record)
    optimize(load(random_model(seed)))
    return found


def rewrites_of_pairs():
    for name in RIGHT:
        pair = pair_of([(RIGHT, name)])
        before, after = map(_expanded, pair[:2])
        yield Site(before, replacing_all(before, after)).rewrite


def rewrites_of_cases():
    """Each op's expansion, against itself."""
    for case in CASES:
        before, after = (_expanded(case_model(case)) for _ in range(2))
        if all(wire.fact.known for node in before.nodes for wire in node.outputs):
            yield Site(before, replacing_all(before, after)).rewrite


def _expanded(proto):
    return optimize(load(proto), False, passes=["expand"]).graph


def _changed(op, value, rng):
    match value:
        case bool():
            return not value
        case int() | Expr():
            return rng.choice([value + 1, value - 1, value * 2, 0, dim_min(value, 4)])
        case str():
            family = [words for words in _WORDS if value in words and isinstance(op, _WORDS[words])]
            return (
                rng.choice(rng.choice(family)) if family else "".join(rng.sample(value, len(value)))
            )
        case tuple() if value:
            items, k = list(value), rng.randrange(len(value))
            if rng.random() < 0.3:
                rng.shuffle(items)
            else:
                items[k] = _changed(op, items[k], rng)
            return getattr(type(value), "_make", tuple)(items)
        case np.ndarray() if value.size:
            changed, k = value.copy(), rng.randrange(value.size)
            changed.flat[k] = rng.choice([-value.flat[k].item(), value.flat[k] + 1, 0, 1])
            return rng.choice([changed, changed, np.flip(value), value.T])
    return value


def _mutated(node, inputs, others, rng):
    """Another op or other inputs for a node."""
    op, settings = node.op, {} if isinstance(node.op, FileOp) else node.op.settings()
    if not settings and not inputs:
        return op, inputs
    if settings and (not inputs or rng.random() < 0.75):
        name = rng.choice(list(settings))
        return dataclasses.replace(op, **{name: _changed(op, settings[name], rng)}), inputs
    if len(inputs) > 1 and rng.random() < 0.6:
        return op, rng.sample(inputs, len(inputs))
    k = rng.randrange(len(inputs))
    return op, [*inputs[:k], rng.choice(others), *inputs[k + 1 :]]


def mutant(rewrite, seed):
    """None if the change makes no graph. A new side with no nodes starts as a copy of the old."""
    rng, builder = random.Random(seed), Builder()
    side = 1 if set(rewrite.new) - set(rewrite.old) else 0
    nodes, twins = (rewrite.old, rewrite.new)[side], {wire: wire for wire in rewrite.taps}
    target = rng.choice(nodes)
    with suppress(Undetermined, *CONFLICTS):
        for node in nodes:
            op, inputs = node.op, [twins[wire] for wire in node.inputs]
            if node is target:
                op, inputs = _mutated(node, inputs, list(twins.values()), rng)
            twin = builder.add_node(op, inputs)
            op.traits(twin.input_facts, [wire.fact for wire in twin.outputs])  # refuses nonsense
            twins.update(zip(node.outputs, twin.outputs, strict=True))
        pairs = tuple((pair[0], twins[pair[side]]) for pair in rewrite.pairs)
        intact = (x for x in rewrite.derivations if x in twins and x.node is not target)
        return dataclasses.replace(
            rewrite,
            new=tuple(schedule([new for _, new in pairs], set(rewrite.taps))),
            pairs=pairs,
            derivations={twins[wire]: rewrite.derivations[wire] for wire in intact},
        )
    return None


def _tap_value(fact, sizes, rng, special):
    if fact.contents is not None:
        dims = fact.value if fact.symbolic is None else [value_of(x, sizes) for x in fact.dims()]
        return np.array(dims, fact.dtype).reshape(fact.shape)
    shape = [value_of(dim, sizes) for dim in fact.shape]
    if not is_float(fact.dtype):
        return rng.integers(-3 * special, 3, shape).astype(fact.dtype)
    values = rng.choice(_SPECIAL, shape) if special else rng.uniform(-2, 2, shape)
    return np.asarray(values, fact.dtype)


def _runs(rewrite):
    """The results of both sides, with None for a new side that rejects what the old one takes."""
    rng = np.random.default_rng(0)
    dims = [dim for wire in rewrite.taps for dim in wire.fact.shape]
    symbols = symbols_of([*dims, *(x for node in rewrite.nodes for x in node.op.symbols)])
    names = sorted({each.name for each in symbols})
    for lengths in itertools.product(_SIZES, repeat=len(names)):
        sizes = dict(zip(names, lengths, strict=True))
        if any(sizes[each.name] < each.low for each in symbols):
            continue
        for special in (False, True):
            try:
                taps = {x: _tap_value(x.fact, sizes, rng, special) for x in rewrite.taps}
                old = compute([x for x, _ in rewrite.pairs], dict(taps), Context(sizes))
            except (EvaluationError, ValueError):
                continue
            try:
                yield special, old, compute([x for _, x in rewrite.pairs], taps, Context(sizes))
            except EvaluationError:
                yield special, old, None


@np.errstate(all="ignore")
def difference(rewrite):
    """`plain` if the sides differ beyond rounding on finite values, else `special` or None.

    `special` is a difference in the sign of a zero that no sum gave, or in what is finite.
    """
    found = None
    sums = any(node.traits.terms != 1 for node in rewrite.nodes)
    for special, olds, news in _runs(rewrite):
        if news is None:
            return "plain"
        for old, new in zip(olds, news, strict=True):
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                return "plain"
            close = np.isclose(old, new, rtol=1e-3, atol=1e-3, equal_nan=True)
            if not special and (~close & np.isfinite(old) & np.isfinite(new)).any():
                return "plain"
            flipped = (np.signbit(old) != np.signbit(new)) & ~np.isnan(old)
            if not close.all() or (not sums and (flipped | (old != new) & (old == old)).any()):
                found = "special"
    return found
