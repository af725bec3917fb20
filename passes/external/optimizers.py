"""Users' optimizers in Python: finding one in a file, calling it, and telling how it failed."""

import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from inspect import isclass, ismodule
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

import onnx

from ...graph import InputError
from ...graph.errors import unknown_name
from ..driver import Pass
from ..rule import Rule
from . import onnx_ir_hooks
from .tools import Watch

_OURS = str(Path(__file__).parent)
_LIBRARIES = sys.prefix, sys.base_prefix, "<"


class Optimizer(NamedTuple):
    name: str
    run: Callable[[onnx.ModelProto], onnx.ModelProto]
    watch: Watch | None = None


def as_optimizer(given: Any, name: str = "") -> Optimizer:
    """`name` is what the user calls it. Raises InputError if it is none."""
    name = name or getattr(given, "__name__", "")
    if isinstance(given, Rule | Pass):
        raise InputError(f"{name or given.name} is written for Patchstep; give it to --pass-file")
    if (ir_pass := _as_ir_pass(given)) is not None:
        ir: Any = import_module("onnx_ir")

        def run_pass(model: onnx.ModelProto) -> onnx.ModelProto:
            return ir.to_proto(ir_pass(ir.from_proto(model)).model)

        return Optimizer(name or type(ir_pass).__name__, run_pass, onnx_ir_hooks.watch)
    kind = type(given).__name__
    if not callable(given) or isclass(given):
        raise InputError(
            f"{name or 'the optimizer'} must be a function, an onnx-ir pass or onnxscript rules, "
            f"not {'a class' if isclass(given) else kind}"
        )
    name = name or kind

    def run(model: onnx.ModelProto) -> onnx.ModelProto:
        result: Any = given(model)
        if result is None or isinstance(result, int):  # whether, or how often, it has edited
            return model
        if isinstance(result, _loaded("onnx_ir", "Model")):
            return import_module("onnx_ir").to_proto(result)
        if not isinstance(result, onnx.ModelProto):
            raise TypeError(
                f"{name} must return a ModelProto or edit it in place, "
                f"but it returned {type(result).__name__}"
            )
        return result

    return Optimizer(name, run)


def _loaded(module: str, *names: str) -> tuple[Any, ...]:
    """Classes of an optional library. If it is not imported, nothing is an instance of them."""
    return tuple(getattr(sys.modules[module], name) for name in names if module in sys.modules)


def _as_ir_pass(given: Any) -> Any:
    passes = _loaded("onnx_ir.passes", "PassBase")
    rewriter = "onnxscript.rewriter"

    def made(each: Any) -> Any:
        if isclass(each) and issubclass(each, _loaded(rewriter, "RewriteRuleClassBase")):
            return cast(Any, each).rule()
        return each() if isclass(each) and issubclass(each, passes) else each

    listed = cast(list[Any], given) if isinstance(given, list | tuple) else [given]
    members = [made(each) for each in listed]
    if members and all(isinstance(each, passes) for each in members):
        first, *others = members
        return import_module("onnx_ir.passes").Sequential(*members) if others else first
    sets = _loaded(rewriter, "RewriteRuleSet")
    if len(members) == 1 and isinstance(members[0], sets):
        return import_module(rewriter).RewritePass(members[0])
    rules = [
        rule for each in members for rule in (each.rules if isinstance(each, sets) else [each])
    ]
    if rules and all(isinstance(each, _loaded(rewriter, "RewriteRule")) for each in rules):
        return import_module(rewriter).RewritePass(rules)
    return None


def read_optimizer(path: Path, name: str) -> Optimizer:
    """Run the file as a module, in a process that is there for it. Raises InputError."""
    file = path.resolve()
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    module_name = ".".join([*(each.name for each in reversed(packages)), file.stem])
    if module_name in sys.modules:
        module_name += "_"
    sys.path[:0] = [str(file.parent), *(str(each.parent) for each in packages[-1:])]
    sys.argv = [str(path)]
    loader = SourceFileLoader(module_name, str(file))
    spec = spec_from_loader(module_name, loader)
    assert spec
    found: Any = sys.modules.setdefault(module_name, module_from_spec(spec))
    try:
        exec(
            loader.source_to_code(file.read_bytes(), str(file)), found.__dict__
        )  # no stale bytecode
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if Path(each.filename).is_relative_to(file.parent)]
        own = [each for each in own if not each.filename.startswith((_OURS, *_LIBRARIES))]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            names = (each for each in dir(found) if not each.startswith("_"))
            known = [each for each in names if not ismodule(getattr(found, each, None))]
            raise InputError(f"{path}: {unknown_name('name', part, known)}")
        found = getattr(found, part)
    return as_optimizer(found, name)


def own_traceback(error: BaseException) -> str:
    """From the user's first frame down, and without the frames of our hooks."""
    report = link = traceback.TracebackException.from_exception(error)
    while link:
        frames = [each for each in link.stack if not each.filename.startswith(_OURS)]
        own = list(dropwhile(lambda each: each.filename.startswith(_LIBRARIES), frames))
        link.stack = traceback.StackSummary.from_list(own or frames)
        link = link.__cause__ or link.__context__
    return "".join(report.format())
