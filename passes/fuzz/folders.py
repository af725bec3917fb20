"""A finding as a folder that is ready for a bug report."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from ...graph import InputError, load
from ...graph.formats import op_catalog
from ...graph.formats.atomic import whole_file
from ..repro import write_inputs
from .campaign import Finding

BEFORE, AFTER, REPORT = "before.onnx", "after.onnx", "report.md"
_LONGEST_NAME = 60


def write_finding(finding: Finding, parent: Path, subject: str) -> Path:
    """A new folder, whose number follows those that are there."""
    fault = finding.fault
    folder = _new_folder(parent, f"{finding.kind.split()[0]} {finding.culprit}")
    files = {BEFORE: finding.model, AFTER: fault.after}
    for name in filter(files.__getitem__, files):
        with whole_file(folder / name) as file:
            file.write(files[name])
    if fault.after:
        write_inputs(folder, fault.inputs, fault.inputs)
    with whole_file(folder / REPORT) as file:
        file.write(_report(finding, folder, subject).encode(errors="replace"))
    return folder


def _new_folder(parent: Path, title: str) -> Path:
    name = "-".join(re.findall("[0-9A-Za-z_]+", title))[:_LONGEST_NAME]
    try:
        parent.mkdir(parents=True, exist_ok=True)
        taken = (re.match(r"(\d+)-", each.name) for each in parent.iterdir())
        for number in itertools.count(1 + max((int(x[1]) for x in taken if x), default=0)):
            with suppress(FileExistsError):  # another run writes here too
                (folder := parent / f"{number:02}-{name}").mkdir()
                return folder
    except OSError as error:
        raise InputError(f"cannot write in {parent}: {error.strerror}") from error
    raise AssertionError


def _report(finding: Finding, folder: Path, subject: str) -> str:
    fault = finding.fault
    parts = [
        f"# {finding.kind.capitalize()}",
        _fenced(f"{subject}\nin {finding.culprit}\n{fault.reason}"),
    ]
    for title, name in (("The model", BEFORE), ("The result", AFTER)):
        with suppress(InputError):  # there is none, or it cannot be read
            text = op_catalog().text(load(folder / name))
            parts += [f"{title}, `{name}`:", _fenced(text)]
    if fault.after:
        parts.append("`python repro.py` runs both on `inputs.npz`, and needs only onnxruntime.")
    if fault.failure:
        parts += ["How it ended:", _fenced(fault.failure)]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str) -> str:
    """The fence is longer than any in the text, which so stays text."""
    text = re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
