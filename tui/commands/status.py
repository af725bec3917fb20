"""Exit statuses. Scripts take 0 and 1 for verdicts, so nothing else may end with them."""

import errno
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum

import click

from .signals import Stopped, interrupt, on_stopping_signals, status_after

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Status(IntEnum):
    PRESERVED = 0
    BROKEN = 1
    BAD_INPUT = 2
    UNCHECKED = 3
    OUR_FAULT = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def exit_status(commands: click.Group, arguments: Sequence[str]) -> int:
    with on_stopping_signals(interrupt):
        status = _invoke(commands, arguments)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # the interpreter would try again, and exit with 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _invoke(commands: click.Group, arguments: Sequence[str]) -> int:
    # Not `commands.main`, which exits with 1 for an interrupt and for a closed pipe.
    try:
        with commands.make_context("patchstep", list(arguments)) as context:
            status: int = commands.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        return Status.BAD_INPUT
    except KeyboardInterrupt as stop:
        say("interrupted")
        return status_after(stop.number) if isinstance(stop, Stopped) else Status.INTERRUPTED
    except BrokenPipeError:
        return Status.PIPE_CLOSED
    except BaseException as error:
        return _report(error)
    return status


def _report(error: BaseException) -> Status:
    errors = sys.modules.get("patchstep.graph.errors")  # whoever raised one has imported it
    if errors and isinstance(error, errors.InputError):
        say(str(error))
        return Status.BAD_INPUT
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        say(f"cannot write {error.filename or 'the output'}: {error.strerror}")
        return Status.BAD_INPUT
    for line in "".join(traceback.format_exception(error)).splitlines():
        say(line, prefix="")
    say("this is a fault in Patchstep, and no verdict on the model")
    return Status.OUR_FAULT


def say(message: str, prefix: str = "patchstep: ") -> None:
    from ..draw.text import printable

    with suppress(OSError):  # there is nowhere left to say so
        print(prefix + printable(message), file=sys.stderr)
