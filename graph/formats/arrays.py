"""Arrays in files: `.npz`, `.npy` and ONNX's `test_data_set_N` folders. Nothing is unpickled."""

import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy

from ..dtypes import Array
from ..errors import InputError
from ..feeds import bind_inputs
from ..graph import Graph
from .atomic import whole_file

MAX_BUNDLE_BYTES = 4 << 30
"""The most that the arrays of one `.npz` may take once they are unpacked."""

_DAMAGE = (
    EOFError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_inputs(path: str | os.PathLike[str], graph: Graph) -> list[dict[str, Array]]:
    """The sets of inputs at `path`, in the model's dtypes. A set may leave inputs out.

    Arrays without names (a `.npy`, `arr_0`, `input_0.pb`) go to the inputs in order.
    """
    path = Path(path)
    try:
        if path.is_dir():
            from .onnx.data_sets import read_test_data  # only this needs onnx

            bundles = read_test_data(path, graph, _by_position(graph))
        else:
            bundles = [_read_file(path, graph)]
        return [_bound(bundle, graph) for bundle in bundles]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from None


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """An `.npz` that numpy loads without pickle, written whole or not at all.

    The items of a sequence become `name.0`, `name.1`…, and an empty optional is left out.
    numpy's format has no name for bfloat16 and its kin, so they are widened, which is exact.
    """
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        pending = list(arrays.items())
        for name, value in pending:
            if isinstance(value, list):
                items = enumerate(cast("list[Any]", value))
                pending += [(f"{name}.{index}", item) for index, item in items]
            elif value is not None:
                # A fixed date, so that the same arrays give the same bytes.
                with archive.open(zipfile.ZipInfo(_member(name)), "w", force_zip64=True) as member:
                    npy.write_array(member, _storable(name, np.asarray(value)), allow_pickle=False)


def _member(name: str) -> str:
    """A zip file ends a name at a NUL."""
    return name.replace("\0", "\\0") + ".npy"


def _storable(name: str, array: Array) -> Array:
    if array.dtype.kind == "O":
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise InputError(f"{name!r} is not a tensor, and cannot be saved in an .npz file")
        return array.astype(str)
    if array.dtype.type.__module__ == "ml_dtypes":
        return array.astype(np.float32 if "float" in array.dtype.name else np.int8)
    return array


def _by_position(graph: Graph) -> list[str]:
    """The inputs that need a value come first."""
    return [wire.name for wire in sorted(graph.inputs, key=lambda wire: wire.default is not None)]


def _read_file(path: Path, graph: Graph) -> dict[str, Array]:
    if not path.is_file():
        raise InputError("it is not a regular file" if path.exists() else "there is no such file")
    names = _by_position(graph)
    with path.open("rb") as file:
        start = file.read(len(npy.MAGIC_PREFIX))
        file.seek(0)
        try:
            if start == npy.MAGIC_PREFIX:
                return {_lone_input(path, graph): _read_array(file, path.stat().st_size)}
            if start.startswith(b"PK"):
                return _read_bundle(file, names)
        except _DAMAGE as error:
            raise InputError(f"it is cut short or damaged: {error}") from None
    raise InputError("it is not an .npz or .npy file" if start else "the file is empty")


def _lone_input(path: Path, graph: Graph) -> str:
    names = _by_position(graph)
    if path.stem in names:
        return path.stem
    if not names or sum(wire.default is None for wire in graph.inputs) > 1:
        listed = ", ".join(map(repr, names[:6])) or "it has none"
        raise InputError(f"name the file after one of the model's inputs ({listed}), or use .npz")
    return names[0]


def _read_bundle(file: IO[bytes], names: list[str]) -> dict[str, Array]:
    known = {f"arr_{position}.npy": name for position, name in enumerate(names)}
    known |= {_member(name): name for name in names}
    with zipfile.ZipFile(file) as archive:
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        if not members:
            raise InputError("the archive holds no arrays")
        if sum(member.file_size for member in members) > MAX_BUNDLE_BYTES:
            raise InputError(f"its arrays pass the limit of {MAX_BUNDLE_BYTES >> 30} GB")
        arrays: dict[str, Array] = {}
        for member in members:
            name = known.get(member.filename, member.filename.removesuffix(".npy"))
            with archive.open(member) as stream:
                arrays[name] = _read_array(stream, member.file_size)
        return arrays


def _read_array(stream: IO[bytes], available: int) -> Array:
    """The header is checked first, since numpy would allocate whatever it claims."""
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError("it holds Python objects, which are never loaded; save plain arrays")
    if math.prod(shape) * dtype.itemsize > available:
        raise ValueError(f"an array of shape {list(shape)} has only {available} bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _bound(bundle: dict[str, Any], graph: Graph) -> dict[str, Array]:
    for wire in graph.inputs:
        value, dtype = bundle.get(wire.name), wire.fact.known_dtype
        if dtype is None and value is None and f"{wire.name}.0" in bundle:
            count = next(k for k in range(len(bundle) + 1) if f"{wire.name}.{k}" not in bundle)
            bundle[wire.name] = [bundle.pop(f"{wire.name}.{k}") for k in range(count)]
        elif dtype is not None and _is_raw(value, dtype.itemsize):
            bundle[wire.name] = bundle[wire.name].view(dtype)  # how numpy itself saves bfloat16
    values, _ = bind_inputs(graph, bundle, partial=True)
    if graph.inputs and not values:
        raise InputError("it holds none of the model's inputs")
    return {wire.name: value for wire, value in values.items()}


def _is_raw(value: Any, itemsize: int) -> bool:
    return getattr(value, "dtype", None) == np.dtype(f"V{itemsize}")
