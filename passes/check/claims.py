"""Checking a region: whatever is written outside it, no output may change."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ...graph import Context, EvaluationError, Fact, Graph, Op, Patch, Region, Wire
from ...graph.dtypes import BOOL, Array, is_float, is_integer
from ...graph.element import Choice, Element, Number
from ...graph.errors import Unsupported
from ...graph.node import in_order
from ...graph.ops import Iff
from ...graph.rewrite import Site
from ...graph.symbolic import Expr, Predicate, Shape, integers_in, symbols_of, value_of
from ...graph.symbolic.input_elements import reads_input
from ..prove import Assumptions, Strength, prove
from ..prove.arithmetic import ORDINARY
from .distributions import normal
from .domain import Domain
from .examination import real_differences
from .findings import SampleFinding, summed_up, until_broken
from .pool import SamplePool
from .propagation import DiffPropagation, is_rounding
from .samples import Recipe
from .scope import UNREACHED, CheckScope
from .search import context_of
from .sides import WireChange
from .trace import Trace
from .values import Value, arrays_in, holds_floats, is_array, same_layout, tells_nothing
from .verdict import Judgement, Verdict, worst

_NOTHING_OUTSIDE = "nothing lies outside the region at the sizes that were tried"


class Inside(Op):
    """True at the positions of a region. Its inputs are the model's of those names."""

    region: Region
    shape: Shape
    names: tuple[str, ...] = ()

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(BOOL, self.shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        shape = context.shape(self.shape)
        given = dict(zip(self.names, inputs, strict=True))
        return [np.broadcast_to(self.region.mask(shape, context.sizes, given), shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        found: Element = Number(0)
        for clause in self.region.predicate.clauses:
            found = Choice(clause, Number(1), found)
        return found


def judge_claims(
    scope: CheckScope, routine: Sequence[Trace], claims: Mapping[Wire, Region]
) -> Judgement:
    graph, pool, domain = scope.graph, scope.pool, scope.domain

    def run_on(traces: Iterable[Trace]) -> list[SampleFinding]:
        return until_broken(_overwritten(graph, claims, x) for x in _runs(scope, traces))

    proofs = [_proof(graph, *claim, domain) for claim in claims.items()]
    if any(_hides_fill(*claim, x) for x in _runs(scope, routine[:2]) for claim in claims.items()):
        proofs = [None]  # they took the values outside the region for ordinary ones
    proof = worst(Judgement(Verdict.EXACT, proof=each) for each in proofs).proof
    findings = run_on(routine[: 2 if proof else None])
    if not proof and all(each.reason == _NOTHING_OUTSIDE or each.silence for each in findings):
        larger = pool.accepted(_past(pool, claims.values()), pool.budget / 8)
        findings += run_on(larger)
    if not proof and not any(each.verdict == Verdict.BROKEN for each in findings):
        findings += run_on(pool.accepted(_other_contents(scope, claims.values()), pool.budget / 4))
    if not findings:
        verdict = Verdict.EXACT if proof else Verdict.UNCHECKED
        return Judgement(
            verdict, UNREACHED + ", so it rests on the proof" * bool(proof), proof=proof
        )
    telling = [each for each in findings if each.reason != _NOTHING_OUTSIDE]
    some = any(each.verdict != Verdict.UNCHECKED for each in telling)
    judgement = summed_up(telling if some else findings)
    return replace(judgement, proof=proof) if judgement.verdict.preserves else judgement


def _runs(scope: CheckScope, traces: Iterable[Trace]) -> Iterator[Trace]:
    return (run for trace in traces for run in scope.runs(trace).traces)


def _proof(graph: Graph, wire: Wire, region: Region, domain: Domain) -> Strength | None:
    """With anything at all outside the region, the wire's readers are the same within theirs."""
    if not wire.fact.known or graph.is_output(wire):
        return None
    patch = Patch()
    patch.forced = True  # for the new input
    readers = sorted(wire.readers, key=in_order)
    theirs = {each: each.region for node in readers for each in node.outputs if each.region}
    read = _inputs_read(graph, [region, *theirs.values()])
    inside = patch.add(Inside(region, wire.fact.shape, tuple(x.name for x in read)), *read)
    anything = patch.source("", wire.fact)
    anything.fact = wire.fact  # a new node names anew the sizes that depend on the data
    site = Site(graph, patch.shunt(wire, patch.add(Iff(), inside, wire, anything)))
    above = [node for node in context_of(site.widened((), readers), False) if node is not wire.node]
    if (
        not region.if_finite
        and any(each.if_finite for each in theirs.values())
        and is_float(wire.fact.dtype)
    ):
        theirs = {each: own for each, own in theirs.items() if not own.if_finite}
    known = Assumptions(domain.requirements, domain.stated_ranges(read), theirs, region.if_finite)
    return prove(site.widened(above, readers), known)


def _hides_fill(wire: Wire, region: Region, trace: Trace) -> bool:
    """Whether the wire holds the fill of an earlier mask where other inputs might hide it."""
    if not region.if_finite or not region.inputs:
        return False
    try:
        value = trace.get(wire)
        if not is_array(value) or not (fills := abs(value.astype(float)) > ORDINARY).any():
            return False
        clauses = region.predicate.clauses
        surely = Region(Predicate.of(c for c in clauses if not any(map(reads_input, c))))
        return bool((fills & ~surely.mask(value.shape, trace.sample.sizes)).any())
    except (EvaluationError, KeyError):
        return False


def _inputs_read(graph: Graph, regions: Iterable[Region]) -> list[Wire]:
    names = {name for region in regions for name in region.inputs}
    return [wire for wire in graph.inputs if wire.name in names]


def _other_contents(scope: CheckScope, regions: Collection[Region]) -> Iterator[Recipe]:
    """Samples whose inputs lie on each side of the regions' conditions.

    Each holds one value or two: among more, the wildest would drown what the others show.
    """
    base = scope.pool.base
    atoms = (atom for each in regions for clause in each.predicate.clauses for atom in clause)
    edges = {0, 1, *(x for atom in atoms if reads_input(atom) for x in integers_in(atom))}
    near = sorted({sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)})
    rng = np.random.default_rng(0)
    for wire in _inputs_read(scope.graph, regions):
        dtype, shape = wire.fact.dtype, wire.fact.known_shape
        if shape is None or any(x.name not in base.sizes for x in symbols_of(shape)):
            continue
        stated = scope.domain.stated_ranges([wire]).get(wire, (-np.inf, np.inf))
        low, high = (value_of(x, base.sizes) if isinstance(x, Expr) else x for x in stated)
        held = (x for x in near if abs(x) < 2**63 and int(np.array(x).astype(dtype)) == x)
        values = [x for x in held if low <= x <= high]
        lengths = [value_of(dim, base.sizes) for dim in shape]
        pairs = sorted(product(values, repeat=2), key=lambda pair: sum(abs(x - 0.5) for x in pair))
        for a, b in (pair for pair in pairs if {0, 1} & {*pair} or abs(pair[0] - pair[1]) < 2):
            order = rng.permutation(math.prod(lengths)).reshape(lengths)
            array = np.where(order % 2, a, b).astype(dtype)
            about = f"{wire.name} holds {a}" + f" and {b}" * (a != b)
            yield Recipe(base.distribution, base.sizes, about, inputs={wire.name: array})


def _past(pool: SamplePool, regions: Iterable[Region]) -> Iterator[Recipe]:
    """Samples that are large enough for something to lie outside the regions."""
    atoms = (atom for each in regions for clause in each.predicate.clauses for atom in clause)
    lengths = sorted({length + 1 for atom in atoms for length in integers_in(atom)})
    for what, sizes in pool.sizer.edges(pool.base.sizes, lengths):
        if max(sizes.values()) > max(lengths, default=0):
            yield Recipe(pool.base.distribution, sizes, what)


def false_claim(scope: CheckScope, wires: Iterable[Wire]) -> tuple[Wire, SampleFinding] | None:
    """Each step trusted the regions below it. Here the topmost are followed to the outputs."""
    graph = scope.graph
    live = {wire: wire.region for wire in wires if wire.region and wire.node in graph}
    top = {w: region for w, region in live.items() if not any(x in live for x in w.node.inputs)}
    for trace in _runs(scope, scope.routine[:2]) if top else ():
        if _overwritten(graph, top, trace, end_to_end=True).verdict == Verdict.BROKEN:
            for wire, region in top.items():
                finding = _overwritten(graph, {wire: region}, trace, end_to_end=True)
                if finding.verdict == Verdict.BROKEN:
                    return wire, finding
    return None


def _overwritten(
    graph: Graph, regions: Mapping[Wire, Region], trace: Trace, *, end_to_end: bool = False
) -> SampleFinding:
    """A change is followed until it lies outside another wire's region, or else to the outputs."""
    try:
        for gently in (False, True):
            if finding := _overwrite(graph, regions, trace, end_to_end, gently):
                return finding
    except EvaluationError as error:
        return SampleFinding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
    return SampleFinding(
        trace, Verdict.UNCHECKED, "the model takes no other values outside the region"
    )


def _overwrite(
    graph: Graph, regions: Mapping[Wire, Region], trace: Trace, end_to_end: bool, gently: bool
) -> SampleFinding | None:
    """None if the values were too wild to tell: no valid indices, or an overflow further down."""
    sizes, rng = trace.sample.sizes, np.random.default_rng(trace.sample.seed)

    def mask(region: Region, value: Value) -> Array | None:
        inputs = {each.name: trace.get(each) for each in _inputs_read(graph, [region])}
        return _mask(region, value, sizes, inputs)

    def scribbled(wire: Wire, value: Value) -> Value:
        inside = mask(regions[wire], value) if wire in regions else None
        if inside is None or inside.all():
            return value
        if regions[wire].if_finite and holds_floats(value):
            inside = inside | ~np.isfinite(value)  # the region says nothing of these
        return np.where(inside, value, _other_values(rng, value, gently))

    def outside_its_region(wire: Wire, old: Value, new: Value, units: float) -> bool:
        trusted = not end_to_end and wire not in regions and not graph.is_output(wire)
        if trusted and wire.region is not None and same_layout(old, new):
            inside = mask(wire.region, old)
            if inside is not None:
                return is_rounding(wire, old, np.where(inside, new, old), units)
        return is_rounding(wire, old, new, units)

    olds = {wire: trace.get(wire) for wire in regions}
    changes = [WireChange(wire, wire, old, scribbled(wire, old)) for wire, old in olds.items()]
    changes = [change for change in changes if change.old is not change.new]
    if not changes:
        if all(map(tells_nothing, olds.values())):
            return SampleFinding(trace, Verdict.UNCHECKED, silence="empty")
        return SampleFinding(trace, Verdict.EXACT, _NOTHING_OUTSIDE)
    propagation = DiffPropagation(Site(graph, Patch()), trace, outside_its_region).follow(changes)
    wire = changes[0].before
    claim = f"{wire.name} matters outside {regions[wire]}: with other values there,"
    if propagation.refusal:
        return None
    outputs = real_differences(propagation.arrivals, propagation.visited, trace)
    if not outputs and propagation.obstacle:
        raise propagation.obstacle
    if not outputs:
        return SampleFinding(trace, Verdict.EXACT)
    may_overflow = end_to_end or any(region.if_finite for region in regions.values())
    if may_overflow and not gently and _overflowed([each.new for each in propagation.arrivals]):
        return None
    start = next(iter(outputs.values()))
    return SampleFinding(trace, Verdict.BROKEN, f"{claim} {start}", start, tuple(outputs))


def _mask(
    region: Region, value: Value, sizes: Mapping[str, int], inputs: Mapping[str, Value]
) -> Array | None:
    if not is_array(value):
        return None
    if any(each.name not in sizes for each in region.symbols):
        raise Unsupported(f"no input gives the sizes in {region}")
    if any(axis >= value.ndim for axis in region.axes):
        raise Unsupported(f"{region} names an axis that the wire does not have")
    if missing := [name for name in region.inputs if not is_array(inputs.get(name))]:
        raise Unsupported(f"{region} reads {missing[0]}, which is no input of the model")
    return region.mask(value.shape, sizes, inputs)


def _other_values(rng: np.random.Generator, value: Array, gently: bool) -> Array:
    if value.dtype == BOOL:
        return ~value
    if is_float(value.dtype):
        scale = 1 if gently else 1e4 if value.dtype.itemsize > 2 else 1e2
        noise = normal(rng, value.shape)
        return np.asarray(np.copysign(1 + np.abs(noise) / 4, noise) * scale, value.dtype)
    if is_integer(value.dtype) and not gently:
        return np.asarray(value + rng.choice([-101, -37, 53, 97], value.shape)).astype(value.dtype)
    # Values that the wire holds elsewhere are valid as indices, and so is 0.
    others = rng.permuted(value)
    return np.where(others == value, np.zeros_like(value), others)


def _overflowed(values: Sequence[Value]) -> bool:
    arrays = (array for value in values for array in arrays_in(value))
    return any(holds_floats(array) and not np.isfinite(array).all() for array in arrays)
