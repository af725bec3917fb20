"""Running the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from patchstep.tui.cli import commands
from patchstep.tui.commands.status import exit_status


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
