"""A broken step, cut down to two small models and an input for a bug report."""

import math
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from ...graph import InputError
from ...graph.dtypes import Array
from ...graph.formats import save
from ...graph.formats.arrays import write_arrays
from ...graph.formats.atomic import whole_file
from ..step import Step
from ..timeline import Timeline
from .cut import cut_out
from .shrink import shrink

FILES = ("before.onnx", "after.onnx", "inputs.npz", "repro.py", "witness.npz")


def can_reproduce(step: Step) -> bool:
    """A step that compares whole models has no patch to cut out."""
    return bool(step.judgement.witness and (step.deltas or step.invalid_file))


def write_reproducer(timeline: Timeline, step: Step, folder: Path) -> str:
    """Write the FILES, and say what they hold."""
    if step.judgement.witness is None:
        raise InputError(f"step {step.index} has no witness, so it has no reproducer")
    if not can_reproduce(step):
        raise InputError(f"step {step.index} compares whole models, so it has no patch to cut out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    template, library = "script.py.txt", "onnxruntime"
    if step.invalid_file:  # cutting it out and writing it would mend it
        save(timeline.original, folder / "before.onnx")
        step.invalid_file.store(folder / "after.onnx")
        inputs, outcome = (
            step.judgement.witness.inputs,
            "leaves an invalid model, so both models are whole",
        )
    else:
        case = cut_out(timeline, step, step.judgement.witness)
        if overflows := bool(step.loss and step.loss.overflow and case.gap == math.inf):
            template, library = "overflow.py.txt", "onnx"
        case = shrink(case, overflows)
        before, after = case.graphs()
        save(before, folder / "before.onnx")
        save(after, folder / "after.onnx")
        inputs = case.inputs
        outcome = f"is cut down to {before.operation_count} → {after.operation_count} nodes"
    write_inputs(folder, inputs, step.judgement.witness.inputs, template)
    return (
        f"step {step.index} {outcome} in {folder}; repro.py there needs only {library}, "
        "and witness.npz has the inputs of the whole model"
    )


def write_inputs(
    folder: Path,
    inputs: Mapping[str, Array],
    witness: Mapping[str, Array],
    template: str = "script.py.txt",
) -> None:
    """The FILES beside the two models."""
    write_arrays(folder / "inputs.npz", inputs)
    write_arrays(folder / "witness.npz", witness)
    with whole_file(folder / "repro.py") as script:
        script.write(files(__name__).joinpath(template).read_bytes())
