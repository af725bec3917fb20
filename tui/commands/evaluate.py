"""`patchstep eval`: the numpy evaluator on its own."""

from pathlib import Path
from typing import Any

from ...graph import EvaluationError, Fact, InputError, evaluate
from ...graph.errors import Unsupported
from ...graph.formats.arrays import write_arrays
from ...graph.op import show_setting
from ..draw.text import fields
from ..overwriting import refuse_overwriting
from ..plan import Plan
from .console import print_lines
from .status import Status, say


def evaluate_to_file(plan: Plan, output: Path | None) -> Status:
    """Several input files add up to one set of inputs."""
    refuse_overwriting(plan, [("-o", output)] if output else [])
    graph = plan.load()
    inputs: dict[str, Any] = {}
    for arrays in plan.read_inputs(graph):
        if twice := sorted(inputs.keys() & arrays.keys()):
            raise InputError(f"the input {twice[0]!r} is given twice; eval takes one set of inputs")
        inputs |= arrays
    try:
        outputs = evaluate(graph, inputs, plan.seed)
    except Unsupported as error:
        say(f"the model cannot be evaluated: {error}")
        return Status.UNCHECKED
    except EvaluationError as error:
        raise InputError(f"the model rejects these inputs: {error}") from error
    if output:
        write_arrays(output, outputs)
    print_lines(lambda width: fields([(name, _brief(v)) for name, v in outputs.items()], width))
    return Status.PRESERVED


def _brief(value: Any) -> str:
    if not hasattr(value, "dtype"):
        return "nothing" if value is None else f"a sequence of {len(value)}"
    start = show_setting(value.flat[:6]).removesuffix("]") + (",…]" if value.size > 6 else "]")
    return f"{Fact(value.dtype, value.shape)}  {start}"
