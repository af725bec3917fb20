"""Where a patch is checked: in the model's own graph, or in a body, on what that body is given.

A sample is always an input of the whole model. A body has a trace for each time that it runs on
the sample: none for a branch that is not taken, one for each trip of a loop. A body also has its
own domain and its own first sample. In a merged decoder, one branch needs `use_cache_branch` false
and a mask as long as the tokens, and the other needs it true and a mask that covers the past too:
the solver gives the first half of that, and the requirements of the branch's nodes the second.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count, islice
from typing import Any, NamedTuple, cast

from ...graph import Context, EvaluationError, Graph, Node, Patch, Wire
from ...graph.bodies import BodyOp, live_nodes
from ...graph.control import If, Loop, Scan
from ...graph.dtypes import BOOL, Array
from ...graph.evaluator import run_node
from ...graph.open_host import OpenHost
from ...graph.rewrite import Site
from ...graph.symbolic import Symbol
from ...graph.uses import readers_among
from ..prove import Assumptions, Counterexample, outcomes
from . import distributions
from .constants import GraphConstants
from .domain import Domain, Usage
from .pool import SamplePool
from .samples import Elements, Recipe
from .search import context_of
from .trace import FEW_TRIPS, Trace

UNREACHED = "no sample reaches it"

_FIRST_TRIPS = 8  # are all kept; then the 16th, the 32nd and so on, and the last
_MOST_RUNS = 48  # of one body on one sample, where loops are nested
_MOST_TRIPS = 2**31  # as for any size
_STARTS = 8  # other sizes to try, if the model rejects a sample that takes the branch
_SEARCH = 1 / 8  # of the budget, for a sample that reaches a body by luck
_RARE = 1 / 40  # of the budget, for a body's rare runs; every later patch is run on them


@dataclass
class Runs:
    """The times that a body runs on one sample."""

    traces: list[Trace] = field(default_factory=list[Trace])
    trips: dict[Trace, int] = field(default_factory=dict[Trace, int])  # of the nearest loop
    complete: bool = True  # or else a long loop's trips were thinned out
    obstacle: EvaluationError | None = None


class CheckScope:
    """The model's own graph."""

    def __init__(
        self, graph: Graph, pool: SamplePool, domain: Domain, routine: Sequence[Trace]
    ) -> None:
        self.graph, self.pool, self.domain, self.routine = graph, pool, domain, routine

    @property
    def model(self) -> CheckScope:
        return self

    def runs(self, trace: Trace) -> Runs:
        return Runs([trace])

    def in_model(self, patch: Patch) -> Site:
        """The patch as a change of the model's own graph."""
        return Site(self.graph, patch)

    def aimed(self, recipe: Recipe) -> Recipe:
        """What a recipe asks of this graph's inputs, asked of the model's."""
        return recipe


class _BodyCall(NamedTuple):
    trip: int
    inputs: Sequence[Array]
    seed: int


class BodyScope(CheckScope):
    """`routine` has the samples that reach the body. It is empty if none could be found."""

    def __init__(self, outer: CheckScope, host: OpenHost, name: str) -> None:
        self.outer, self._host, self._name = outer, host, name
        self._runs: dict[Trace, Runs] = {}
        self._pins: dict[Wire, Elements] = {}  # what every sample needs, to come this way
        body = host.bodies[name]
        domain = outer.domain.inside(live_nodes(body), self._usages(body))
        super().__init__(body, outer.pool.steered(domain, self.aimed), domain, ())
        self.routine = self._find_routine()

    @property
    def model(self) -> CheckScope:
        return self.outer.model

    @property
    def traces(self) -> list[Trace]:
        """Those of the body's own wires."""
        return [trace for runs in self._runs.values() for trace in runs.traces]

    def runs(self, trace: Trace) -> Runs:
        if trace not in self._runs:
            around = self.outer.runs(trace)
            runs = self._runs[trace] = Runs(complete=around.complete, obstacle=around.obstacle)
            for each in around.traces:
                self._enter(each, around.trips.get(each), runs)
            if len(runs.traces) > _MOST_RUNS:
                stride = 1 + len(runs.traces) // _MOST_RUNS
                runs.traces, runs.complete = runs.traces[::-stride][::-1], False
        return self._runs[trace]

    def in_model(self, patch: Patch) -> Site:
        return self.outer.in_model(self._host.lifted(self._name, patch))

    def aimed(self, recipe: Recipe) -> Recipe:
        origins = self._origins()
        elements = {w: dict(chosen) for w, chosen in self._pins.items()}
        for wire, chosen in recipe.elements.items():
            moved = {self._outside(wire, at): value for at, value in chosen.items()}
            elements.setdefault(origins.get(wire, wire), {}).update(moved)
        inputs = {
            origin.name: recipe.inputs[wire.name]
            for wire, origin in origins.items()
            if wire.name in recipe.inputs
            and not origin.node.is_operation
            and wire.fact.known_shape == origin.fact.known_shape
        }
        sizes, (trip, limit) = recipe.sizes, self._counter()
        if trip and limit:  # a late trip needs a loop that is long enough
            late = [*elements.pop(trip, {}).values()]
            late += [recipe.inputs[trip.name].max()] if trip.name in recipe.inputs else []
            trips = int(max(late, default=-1)) + 1
            length = None if limit.fact.symbolic is None else limit.fact.dims()[0]
            if trips > 0 and isinstance(length, Symbol) and sizes.get(length.name, trips) < trips:
                sizes = self.pool.sizer.changed(sizes, {length.name: trips})
            elif trips > 0 and limit.fact.known and limit.fact.contents is None:
                elements[limit] = {(0,) * limit.fact.rank: trips}
        return self.outer.aimed(replace(recipe, sizes=sizes, elements=elements, inputs=inputs))

    def _origins(self) -> dict[Wire, Wire]:
        """The outer wire that each input of the body is, or is on the first trip."""
        node = self._host.node
        own = zip(self._host.own_inputs(self._name), node.op.split(node.inputs)[0], strict=False)
        pairs = islice(
            own, isinstance(node.op, Loop), None if isinstance(node.op, Loop | Scan) else 0
        )
        return {wire: origin for wire, origin in pairs if origin} | self._host.captured(self._name)

    def _outside(self, wire: Wire, at: tuple[int, ...]) -> tuple[int, ...]:
        """A position in a slice that is scanned, as one in the whole tensor."""
        op, own = self._host.node.op, self._host.own_inputs(self._name)
        for each, (axis, _) in zip(
            own[::-1], op.scanned[::-1] if isinstance(op, Scan) else (), strict=False
        ):
            if each is wire:
                axis %= len(at) + 1
                return *at[:axis], 0, *at[axis:]
        return at

    def _counter(self) -> tuple[Wire | None, Wire | None]:
        """A Loop's trip number, and the outer wire that limits it."""
        node = self._host.node
        if not isinstance(node.op, Loop) or not self._host.own_inputs(self._name):
            return None, None
        return self._host.own_inputs(self._name)[0], node.op.split(node.inputs)[0][0]

    def _usages(self, body: Graph) -> dict[Wire, Usage]:
        captured = self._host.captured(self._name).items()
        usages = {
            wire: usage for wire, origin in captured if (usage := self.outer.domain.usage(origin))
        }
        trip, limit = self._counter()
        if trip:
            most = (
                _MOST_TRIPS if limit is None or limit.fact.value is None else limit.fact.ints()[0]
            )
            span = 0, min(max(most, 1), _MOST_TRIPS) - 1
            usages[trip] = replace(Usage.of(trip, readers_among(body.nodes)), range=span)
        return usages

    def _enter(self, around: Trace, outer_trip: int | None, runs: Runs) -> None:
        """Run the host in one trace of the graph around it, and keep what the body is given."""
        node, name = self._host.node, self._name
        entries: list[_BodyCall] = []
        last: deque[_BodyCall] = deque(maxlen=1)
        trips = count()

        def watch(body: Any, inputs: Sequence[Array], context: Context) -> None:
            if body is node.op.bodies[name]:
                last.append(_BodyCall(trip := next(trips), inputs, context.seed))
                if trip < _FIRST_TRIPS or trip.bit_count() == trip.bit_length():
                    entries.extend(last)

        try:
            values = [around.get(wire) for wire in node.inputs]
            if not isinstance(node.op, If):
                run_node(node, values, replace(around.context, on_body=watch))
            elif bool(values[0].all()) == (name == "then_branch"):
                entries.append(_BodyCall(0, values[1:], around.context.seed))
        except EvaluationError as error:
            runs.obstacle = type(error)(str(error))  # without the frames, which hold arrays
        entries += [each for each in last if each is not entries[-1]]
        runs.complete &= all(each.trip == place for place, each in enumerate(entries))
        names = [wire.name for wire in (*self._host.own_inputs(name), *self._host.captured(name))]
        for trip, inputs, seed in entries:
            runs.traces.append(trace := around.inside(dict(zip(names, inputs, strict=True)), seed))
            if (number := outer_trip if isinstance(node.op, If) else trip) is not None:
                runs.trips[trace] = number

    def rare_runs(self) -> Iterator[Recipe]:
        """What luck seldom gives: a branch that had to be steered to, and a Loop's extremes.

        Those are no trip at all, and more trips than any number that it mentions. Each comes with
        wide values too, since an ordinary sample's few floats are all near 1.
        """
        base, (trip, _) = self.outer.pool.base, self._counter()
        found = [self.aimed(self.pool.base)] if self._pins else []
        if trip:
            for way in self._outcomes:
                sizes = self.outer.pool.sizer.changed(base.sizes, way.sizes)
                found.append(self.outer.aimed(replace(base, sizes=sizes, elements=way.elements)))
            numbers = map(abs, GraphConstants.of([self._host.node]).values)
            last = max((int(x) + 1 for x in numbers if x + 2 < FEW_TRIPS), default=0)
            if last > _FIRST_TRIPS:
                found.append(self.aimed(replace(self.pool.base, elements={trip: {(): last}})))
        for recipe in () if self.domain.sampling.only_inputs else found:
            yield from (recipe, replace(recipe, distribution=distributions.WIDE))

    def _reaches(self, trace: Trace | None) -> bool:
        return trace is not None and bool(self.runs(trace).traces)

    def _find_routine(self) -> list[Trace]:
        found = [trace for trace in self.outer.routine if self._reaches(trace)]
        given, pool = [trace for trace in found if trace.sample.given], self.pool
        if self.domain.sampling.only_inputs or not self.outer.routine:
            return found
        if any(self.runs(trace).obstacle for trace in self.outer.routine[:1]):
            return found
        first = self._steer(reached=any(x.sample.ordinary or x.sample.given for x in found))
        if not (first or found):
            by_luck = pool.accepted(pool.reserve(), pool.budget * _SEARCH)
            first = next(filter(self._reaches, by_luck), None)
        found = [*dict.fromkeys([*given, *filter(None, [first]), *found])]
        if first and len(found) == 1 and len(self.outer.routine) > 1:
            second = pool.trace_for(Recipe(distributions.WIDE, pool.sizer.second(pool.base.sizes)))
            found += [second] if second and second is not first and self._reaches(second) else []
        return found

    def _steer(self, reached: bool) -> Trace | None:
        """A plain sample that reaches the body. Later ones then come the same way."""
        pool, base = self.pool, self.pool.base
        for sizes, elements in self._ways(reached):
            self._pins = dict(elements)
            starts = chain([base.sizes], islice(pool.starts(), _STARTS if elements else 0))
            for start in starts:
                recipe = replace(base, sizes=pool.sizer.changed(start, sizes))
                if pool.seconds(recipe) > pool.budget:
                    break
                if trace := pool.trace_for(recipe):
                    if not self._reaches(trace):
                        break
                    pool.base = recipe
                    return trace
        self._pins = {}
        return None

    def _ways(self, reached: bool) -> Iterator[Counterexample]:
        """Sizes and elements to try. Only flags are fixed if it can do without the rest."""
        for way in self._outcomes:
            flags = {w: x for w, x in way.elements.items() if w.fact.known_dtype == BOOL}
            if flags and not any(wire.node.is_operation for wire in flags):
                yield Counterexample({}, flags)
        yield Counterexample({}, {})
        yield from () if reached else self._outcomes

    @cached_property
    def _outcomes(self) -> list[Counterexample]:
        """What the solver offers, to turn the condition of an If or a Loop either way."""
        node, domain = self._host.node, self.outer.domain
        slot = 0 if isinstance(node.op, If) else 1 if isinstance(node.op, Loop) else None
        condition = None if slot is None else node.op.split(node.inputs)[0][slot]
        if condition is None or not condition.fact.known or condition.fact.value is not None:
            return []
        patch = Patch()
        patch.forced = True  # it is never applied, and only serves to cut the condition out
        site = Site(self.outer.graph, patch.shunt(condition, patch.const(True)))
        rewrite = site.widened(context_of(site.rewrite, True), ())
        taps = [rewrite.originals[wire] for wire in rewrite.taps]
        known = Assumptions(self.domain.requirements, domain.valid_ranges(taps), {}, False)
        found = list(outcomes(rewrite, rewrite.pairs[0][0], known))
        return found[::-1] if self._name == "else_branch" else found


def reach_every_body(scope: CheckScope) -> None:
    """Make a sample routine for each body, so that a patch that replaces a host runs all of it."""
    for each in scope.graph.nodes:
        if isinstance(each.op, BodyOp) and scope.graph.is_used(each):
            host = OpenHost(cast("Node[BodyOp]", each))
            for name in host.bodies:
                if each.op.may_run(name, each.input_facts):
                    inner = BodyScope(scope, host, name)
                    for trace in [x for x in inner.routine if not x.sample.given][:1]:
                        scope.pool.make_routine(trace)
                    pool = scope.model.pool
                    for trace in pool.accepted(inner.rare_runs(), pool.budget * _RARE):
                        pool.make_routine(trace)
                    reach_every_body(inner)
