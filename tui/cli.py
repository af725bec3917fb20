"""The command line. Commands import what they need when they run, so that help is instant."""

import functools
import gc
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .commands.status import Status, exit_status
from .garbage import collect_garbage_for_a_run
from .plan import Plan
from .with_option import TOOLS

_Callback = Callable[..., Any]
_PATH = click.Path(path_type=Path)
_STEP = click.IntRange(0)
_STEP.name = "step number"  # for the message that refuses one


class _Commands(click.Group):
    """A first word that is no command is a model for the debugger."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "-h", "--help", "--version"):
            args = ["debug", *args]
        return super().parse_args(ctx, args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    subcommand_metavar="[MODEL] | COMMAND [ARGS]...",
)
@click.version_option(package_name="patchstep")
def commands() -> None:
    """Step through a model's optimization, one checked patch at a time.

    `patchstep MODEL` opens the debugger, and `patchstep` alone the samples. MODEL is an .onnx or
    .onnxtxt file, an NNEF folder or archive, or the name of a sample.
    """


def _words(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word.strip() for text in texts for word in text.split(",") if word.strip())


_pass_file = click.option(
    "--pass-file",
    "pass_files",
    type=_PATH,
    multiple=True,
    metavar="FILE.py",
    help="Your own rules, expansions and kernels.",
)
_seed = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seeds samples and random ops."
)
_passes = click.option(
    "--passes", multiple=True, callback=_words, metavar="A,B", help="Run these, in this order."
)
_skip = click.option(
    "--skip",
    multiple=True,
    callback=_words,
    metavar="RULE|N",
    help="Leave out a rule, a pass or a step.",
)
_with = click.option(
    "--with",
    "tool",
    metavar="OPTIMIZER",
    help="Step through what it does: FILE.py:NAME, 'COMMAND {in} {out}', or one of "
    f"{', '.join(TOOLS)}.",
)
_tolerance = click.option(
    "--tolerance",
    type=float,
    metavar="E",
    help="Accept lossy steps if each output's relative L2 error is at most E.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print only a JSON report.")
_PLAN_OPTIONS = (
    _passes,
    _pass_file,
    _skip,
    click.option(
        "--against",
        type=_PATH,
        metavar="AFTER",
        help="Replay the difference to this model, or folder of snapshots.",
    ),
    _with,
    click.option(
        "--dim",
        "dims",
        multiple=True,
        metavar="NAME=N",
        help="State a size: N=5, N=1:512 or total=past+seq.",
    ),
    click.option(
        "--range",
        "ranges",
        multiple=True,
        metavar="NAME=LOW:HIGH",
        help="State the values that an input can have.",
    ),
    click.option(
        "--inputs", type=_PATH, multiple=True, metavar="X.npz", help="Also check on these inputs."
    ),
    click.option("--only-inputs", is_flag=True, help="Make up no samples beside --inputs."),
    _tolerance,
    _seed,
    click.option("--no-check", is_flag=True, help="Evaluate nothing; every step is unchecked."),
)


def _planned(command: _Callback) -> _Callback:
    """Adds the options for steps and samples, and hands the command a Plan in their place."""

    @functools.wraps(command)
    def with_plan(model: str | None, passes: tuple[str, ...], no_check: bool, **rest: Any) -> Any:
        if rest["against"] and rest["tool"]:
            raise click.UsageError("--against and --with are two sources of steps; choose one")
        fields = {name: rest.pop(name) for name in Plan.__dataclass_fields__ if name in rest}
        if model is None and (passes or no_check or any(fields.values())):
            raise click.UsageError("these options need a MODEL")
        plan = None if model is None else Plan(model, passes or None, check=not no_check, **fields)
        return command(plan, **rest)

    return functools.reduce(lambda inner, add: add(inner), reversed(_PLAN_OPTIONS), with_plan)


@commands.command()
@click.argument("model", required=False)
@_planned
@click.option("--step", type=_STEP, metavar="N", help="Open at this step, as soon as it exists.")
def debug(plan: Plan | None, step: int | None) -> int:
    """Open the debugger. The word `debug` may be left out."""
    from .debugger import debug

    if plan is None and step is not None:
        raise click.UsageError("--step needs a MODEL")
    return debug(plan, step)


@commands.command()
@click.argument("model")
@_planned
@_json
@click.option("-o", "--output", type=_PATH, metavar="OUT.onnx", help="Write the last graph.")
@click.option("--repro", type=_PATH, metavar="DIR", help="Cut the first finding down to files.")
@click.option("--report", type=_PATH, metavar="OUT.html", help="Write a page that steps the run.")
@click.option("--stop-after", type=click.IntRange(0), metavar="N", help="Take only N steps.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first broken step.")
def run(plan: Plan, **options: Any) -> int:
    """Check every step, and report.

    Exit status: 0 outputs preserved, or within --tolerance; 1 a step is broken, or an output is
    beyond --tolerance; 2 bad usage or file; 3 a step is lossy, is doubtful or could not be checked;
    4 a fault in Patchstep.
    """
    from .commands.run import run

    return run(plan, **options)


@commands.command()
@click.argument("file", type=_PATH, metavar="FILE.py")
@_json
@click.option("--save", type=_PATH, metavar="DIR", help="Write each example as a model.")
@_seed
def check(**options: Any) -> int:
    """Check pattern rules with no model, on small ones made from their patterns.

    Exit status: 0 every rule passed; 1 a rule is refuted; 2 bad usage or file; 3 a rule failed, is
    doubtful or could not be checked; 4 a fault in Patchstep.
    """
    from .commands.check import check

    return check(**options)


@commands.command()
@_passes
@_pass_file
@_skip
@_with
@_tolerance
@click.option("--seconds", type=float, metavar="N", help="Draw models for so long; 60 by default.")
@click.option("--count", type=int, metavar="N", help="Draw so many models instead.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seeds the models.")
@click.option("--jobs", type=int, metavar="N", help="Processes; one for each core by default.")
@click.option(
    "--timeout", type=float, metavar="S", help="Longer on one model is a hang; 10 by default."
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first broken model.")
@click.option("-o", "--output", type=_PATH, metavar="DIR", help="Write each finding here.")
@_json
def fuzz(passes: tuple[str, ...], **options: Any) -> int:
    """Look for small models that break an optimizer, or the built-in passes.

    Exit status: 0 nothing was found; 1 wrong values or an invalid result; 2 bad usage or file;
    3 a crash, a hang, a step that could not be cleared, or a rule of yours that never fired;
    4 a fault in Patchstep.
    """
    from .commands.fuzz import fuzz

    steps = {name: options.pop(name) for name in ("pass_files", "skip", "tool", "tolerance")}
    return fuzz(Plan("", passes or None, **steps), **options)


@commands.command("eval")
@click.argument("model")
@click.option("--inputs", type=_PATH, multiple=True, metavar="X.npz", help="Arrays by name.")
@click.option("-o", "--output", type=_PATH, metavar="Y.npz", help="Write the outputs by name.")
@_pass_file
@_seed
def evaluate(output: Path | None, **fields: Any) -> int:
    """Run the model on the numpy evaluator."""
    from .commands.evaluate import evaluate_to_file

    return evaluate_to_file(Plan(**fields), output)


@commands.command()
@click.argument("model")
@_planned
@click.option("--step", type=_STEP, metavar="N", help="Draw this step, not the graph.")
def show(plan: Plan, step: int | None) -> int:
    """Print the graph, or one step, as text."""
    from .commands.show import show

    return show(plan, step)


@commands.command()
@click.option("--json", "as_json", is_flag=True, help="Print names and verdicts as JSON.")
def samples(as_json: bool) -> int:
    """List the built-in sample models."""
    from .commands.listings import list_samples

    list_samples(as_json)
    return Status.PRESERVED


@commands.command()
def passes() -> int:
    """List the passes and their rules."""
    from .commands.listings import list_passes

    list_passes()
    return Status.PRESERVED


def main() -> None:
    if sys.argv[1:2] != ["eval"]:
        # Checks are many small products. Threads gain little, and on a busy machine they cost 5×.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_garbage_for_a_run()
    sys.stdout = sys.stdout or io.StringIO()  # either is None if it was closed, as by >&-
    sys.stderr = sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # its encoding may lack arrows and box lines
    status = exit_status(commands, sys.argv[1:])
    gc.freeze()  # or the interpreter would walk them all once more on its way out
    sys.exit(status)
