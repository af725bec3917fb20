"""The optimizers that `--with` knows, each run with its default settings.

They are optional, and are imported only in the process that runs them.
"""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import onnx

from ...graph import InputError, load
from ...graph.bodies import nodes_within
from ...graph.errors import unknown_name
from ...graph.formats.onnx.external_data import whole_model
from ...graph.formats.onnx.tensors import mark_external, tensors_in
from . import onnx_ir_hooks, onnxslim_hooks
from .hooks import wrap
from .recording import ALIGNMENT, LARGEST_INLINE, EventWriter

_MOST_INLINE_BYTES = 1 << 30  # well below the 2 GB that one protobuf message can hold

Watch = Callable[[ExitStack, EventWriter], None]


class Tool(NamedTuple):
    run: Callable[[Path, Path], onnx.ModelProto]  # from the model's path and a scratch folder
    watch: Watch | None = None
    takes: Callable[[Path], bool] = lambda _: True  # false if it is not meant for this valid model


def write_copy(model: Path, copy: Path) -> None:
    """A binary model that shares no file with the original. It is one file unless it is large."""
    proto = whole_model(model)
    tensors = [each for each in tensors_in(proto) if _raw_size(each) > LARGEST_INLINE]
    if sum(map(_raw_size, tensors)) > _MOST_INLINE_BYTES:
        data = copy.with_name(f"{copy.name}.data")
        with data.open("wb") as file:
            for tensor in tensors:
                offset = file.tell()
                mark_external(tensor, data.name, offset, file.write(tensor.raw_data))
                tensor.ClearField("raw_data")
                file.write(bytes(-file.tell() % ALIGNMENT))
    copy.write_bytes(proto.SerializeToString())


def _raw_size(tensor: onnx.TensorProto) -> int:
    """At least `len(tensor.raw_data)`, which would copy the bytes."""
    if not tensor.HasField("raw_data"):
        return 0
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _calling(module: str, function: str) -> Callable[[Path, Path], onnx.ModelProto]:
    return lambda path, _: getattr(import_module(module), function)(whole_model(path))


def _onnxsim(path: Path, _: Path) -> onnx.ModelProto:
    return import_module("onnxsim").simplify(whole_model(path))[0]


def _watch_onnxoptimizer(stack: ExitStack, recorder: EventWriter) -> None:
    """Its passes are compiled, so each is run alone first, on the result of the one before."""
    tool = import_module("onnxoptimizer")

    def optimize(original: Callable[..., onnx.ModelProto], model: onnx.ModelProto) -> object:
        with recorder.guard():
            current = model
            for name in tool.get_fuse_and_elimination_passes():
                previous, current = current, original(current, [name])
                if _outline(current) != _outline(previous):
                    recorder.snapshot(current, name)
        return original(model)

    wrap(stack, tool, "optimize", optimize)


def _outline(model: onnx.ModelProto) -> object:
    """These passes give a changed weight a new name, so the weights need not be read."""
    graph = model.graph
    return graph.node, graph.input, graph.output, [tensor.name for tensor in graph.initializer]


def _onnxruntime(path: Path, folder: Path) -> onnx.ModelProto:
    """The extended level: the highest whose result does not depend on the processor."""
    runtime = import_module("onnxruntime")
    source, result = folder / "source.onnx", folder / "optimized.onnx"
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimized.data"
    )
    write_copy(path, source)
    runtime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])
    return onnx.load(result)


def _onnxruntime_has_kernels(path: Path) -> bool:
    """If not, it refuses the model, or adds casts and inlines functions before it optimizes."""
    runtime = import_module("onnxruntime")
    options, loaded = runtime.SessionOptions(), path.with_name("loaded.onnx")
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(loaded)
    try:
        runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        before, after = (
            Counter(x.op.label for x in nodes_within(load(each).nodes) if x.inputs)
            for each in (path, loaded)
        )
    except Exception:  # its errors have no common class
        return False
    return after <= before


TOOLS = {
    "onnxscript": Tool(_calling("onnxscript.optimizer", "optimize"), onnx_ir_hooks.watch),
    "onnxoptimizer": Tool(_calling("onnxoptimizer", "optimize"), _watch_onnxoptimizer),
    "onnxslim": Tool(_calling("onnxslim", "slim"), onnxslim_hooks.watch),
    "onnxsim": Tool(_onnxsim),
    "onnxruntime": Tool(_onnxruntime, takes=_onnxruntime_has_kernels),
}


def installed_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise unknown_name("tool", name, TOOLS)
    if not find_spec(name):
        raise InputError(f"{name} is not installed; install it with: pip install {name}")
    return TOOLS[name]


def record(
    name: str,
    run: Callable[[], onnx.ModelProto],
    watch: Watch | None,
    recorder: EventWriter,
) -> None:
    """The last snapshot is what the tool returns, whatever the hooks saw or missed."""
    with ExitStack() as stack:
        if watch:
            with recorder.guard():
                watch(stack, recorder)
        result = run()
    note = recorder.failure and (
        f"The hooks do not fit this version of {name} ({recorder.failure}), "
        "so this step is cut from before and after."
    )
    recorder.snapshot(result, name, note=note, final=True)
