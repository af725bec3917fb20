"""NNEF models as text, and tract as their oracle."""

import struct

import numpy as np

from patchstep.graph import evaluate, load
from patchstep.graph.dtypes import short_name

TRACT = "".join(
    f"extension tract_registry tract_{name};" for name in ("core", "transformers", "onnx")
)


def tensor_file(array, code=None, bits=None, vendor=0):
    array = np.asarray(array)
    data = (np.packbits(array) if array.dtype == bool else array).tobytes()
    code = {"f": 0, "u": 1, "i": 4, "b": 5}[array.dtype.kind] if code is None else code
    bits = bits or (1 if array.dtype == bool else 8 * array.itemsize)
    extents = [*array.shape, *[0] * (8 - array.ndim)]
    fields = (b"\x4e\xef", 1, 0, len(data), array.ndim, *extents, bits, code, vendor)
    return struct.pack("<2sBBII8IIHH", *fields).ljust(128, b"\0") + data


def write(folder, text, **variables):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "graph.nnef").write_text(text, encoding="utf-8")
    for label, array in variables.items():
        (folder / f"{label}.dat").write_bytes(tensor_file(array))
    return folder


def document(body, inputs, outputs="y", head=TRACT, shapes=None):
    """`inputs` are arrays by name. `shapes` replaces some of their shapes with symbolic ones."""
    lines = []
    for name, array in inputs.items():
        shape = (shapes or {}).get(name, list(array.shape))
        if "tract_core" in head:
            datum = short_name(array.dtype)
            lines.append(f"{name} = tract_core_external(shape = {shape}, datum_type = '{datum}');")
        else:
            kind = {"f": "scalar", "i": "integer", "b": "logical"}[array.dtype.kind]
            lines.append(f"{name} = external<{kind}>(shape = {shape});")
    declaration = f"graph g({', '.join(inputs)}) -> ({outputs})"
    return "\n".join(["version 1.0;", head, declaration, "{", *lines, body, "}"])


def run(folder, inputs):
    return list(evaluate(load(folder), inputs).values())


def run_tract(folder, inputs):
    import tract

    model = tract.nnef().with_tract_transformers().with_onnx().load(folder)
    return [result.to_numpy() for result in model.into_runnable().run(list(inputs.values()))]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
