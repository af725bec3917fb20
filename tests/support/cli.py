"""Running the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import onnx

from patchstep.tui.cli import commands
from patchstep.tui.commands.status import exit_status
from support.text import proto


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def patchstep(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = exit_status(commands, [str(each) for each in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def run_pair(folder, before, after, *options):
    """`run --against` on two models given as text."""
    for name, text in (("before.onnx", before), ("after.onnx", after)):
        onnx.save(proto(text), folder / name)
    return patchstep("run", folder / "before.onnx", "--against", folder / "after.onnx", *options)
