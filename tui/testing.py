"""For users' test suites. It lives here because a failure is drawn."""

from pathlib import Path

from ..graph import InputError
from ..passes import Sampling, Timeline, Verdict, optimize
from ..passes.accuracy import valid_tolerance
from ..passes.api import Model
from ..passes.selection import Wanted, alone, given_passes, select
from .commands.accuracy import draw_costliest, draw_outputs
from .draw.near_misses import draw_near_misses
from .draw.text import Drawing
from .near_misses import near_miss_records
from .render import render_fault

_WIDTH, _HEIGHT = 100, 40


def assert_preserves(
    model: "Model | Timeline",
    *passes: Wanted | Path,
    sampling: Sampling | None = None,
    tolerance: float | None = None,
) -> Timeline:
    """Fail, with the drawn patch and the witness, unless every step is checked and sound.

    `passes` are rules, passes, names of passes or paths of pass files. It also fails if they
    never apply, since that would test nothing. `model` may instead be a timeline, as from `compare`
    or `step_through`. Lossy steps pass only if each output's error is within `tolerance`.
    """
    __tracebackhide__ = True
    own = given_passes(passes)
    sequence = [step for each in own for step in alone(each)]
    tolerance = valid_tolerance(tolerance)
    if not isinstance(model, Timeline):
        timeline = optimize(model, passes=sequence or None, sampling=sampling)
    elif passes or sampling or not model.checker:
        raise InputError("a timeline must be a checked one, and takes no passes or sampling")
    else:
        timeline, tolerance = model, model.tolerance if tolerance is None else tolerance
    unchecked = [step for step in timeline.steps if step.verdict == Verdict.UNCHECKED]
    if uncleared := [steps[0] for steps in timeline.faults] + unchecked:
        step = uncleared[0]
        drawing = render_fault(timeline, step.index, _WIDTH, _HEIGHT)
        raise AssertionError(f"step {step.index} is {step.verdict}\n\n{drawing}")
    if timeline.verdict == "lossy" and not timeline.is_within(tolerance):
        table = [*draw_outputs(timeline, _WIDTH), *draw_costliest(timeline, _WIDTH, _HEIGHT)]
        bound = "no tolerance is given" if tolerance is None else f"not within {tolerance:g}"
        raise AssertionError(f"the result is lossy, and {bound}\n\n{Drawing(table)}")
    names = {each.name for each in own}
    if names - {"default"} and not any(step.origin.pass_name in names for step in timeline.steps):
        misses = near_miss_records(timeline, select(sequence))
        why = Drawing(draw_near_misses(misses, _WIDTH))
        idle = f"{', '.join(sorted(names))} did not apply anywhere in this model"
        raise AssertionError(f"{idle}\n\n{why}".rstrip())
    return timeline
