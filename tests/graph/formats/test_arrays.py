import io
import zipfile

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from patchstep.graph import InputError, evaluate
from patchstep.graph.formats import arrays
from patchstep.graph.formats.arrays import read_inputs, write_arrays
from support.text import model

X, K = np.array([1.5, -2], np.float32), np.array([1, 0])


@pytest.fixture
def graph():
    return model("g (float[N] x, int64[N] k) => (float[N] y) { y = Gather(x, k) }")


def assert_reads(path, graph, *expected):
    for found, wanted in zip(read_inputs(path, graph), expected, strict=True):
        assert found.keys() == wanted.keys()
        for name, array in wanted.items():
            np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("positional", "named"),
    [
        ((), {"k": K, "x": X}),
        ((X, K), {}),
        ((), {"x": X.astype(np.float64), "k": K.astype(np.int32)}),
        ((), {"x": X.astype(">f4"), "k": K.astype(bool)}),
        ((), {"x": X, "k": K.astype(float), "y": X}),
    ],
)
def test_bundles(tmp_path, graph, save, positional, named):
    with (tmp_path / "Données 1.NPZ").open("wb") as file:
        save(file, *positional, **named)
    assert_reads(tmp_path / "Données 1.NPZ", graph, {"x": X, "k": K})


def test_a_lone_array_goes_by_its_file_name_or_to_the_only_input(tmp_path, graph):
    for name in "k", "other":
        np.save(tmp_path / name, K)
    assert_reads(tmp_path / "k.npy", graph, {"k": K})
    single = model("g (float[1] w = {1}, int64[2] n) => (int64[2] y) { y = Neg(n) }")
    assert_reads(tmp_path / "other.npy", single, {"n": K})
    with pytest.raises(InputError, match=r"name the file after .*'x', 'k'"):
        read_inputs(tmp_path / "other.npy", graph)


def test_test_data_folders(tmp_path, graph):
    for number, tensors in {10: [(X, ""), (K, "")], 2: [(K, "k"), (-X, "x")]}.items():
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        (folder / "output_0.pb").write_bytes(b"ignored")
        for position, tensor in enumerate(tensors):
            data = numpy_helper.from_array(*tensor).SerializeToString()
            (folder / f"input_{position}.pb").write_bytes(data)
    assert_reads(tmp_path, graph, {"x": -X, "k": K}, {"x": X, "k": K})
    assert_reads(folder, graph, {"x": -X, "k": K})
    (folder / "input_1.pb").write_bytes(data[:-3])
    with pytest.raises(InputError, match=r"test_data_set_2/input_1\.pb"):
        read_inputs(tmp_path, graph)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"xx": X}, "unknown input 'xx'; did you mean 'x'"),
        ({"x": X[None]}, r"'x' is f32\[N\], but the array is f32\[1, 2\]"),
        ({"x": X, "k": K[:1]}, "makes 'N' 1, but another axis made it 2"),
        ({"k": X}, "cannot hold the array's 1.5"),
        ({"k": np.array([np.nan])}, "cannot hold the array's nan"),
        ({"k": np.array([2**63], np.uint64)}, "cannot hold"),
        ({"x": np.array([1e300])}, "cannot hold"),
        ({"x": np.array([2**24 + 1])}, "cannot hold"),
        ({"x": np.array([1j])}, "but the array is complex"),
        ({"x": np.array(["1"])}, "but the array is str"),
        ({"x": np.array([{}], object)}, "Python objects"),
        ({"y": X}, "none of the model's inputs"),
    ],
)
def test_wrong_arrays(tmp_path, graph, inputs, cause):
    np.savez(tmp_path / "in.npz", **inputs)
    with pytest.raises(InputError, match=rf"in\.npz: .*{cause}"):
        read_inputs(tmp_path / "in.npz", graph)


def test_evaluating_needs_every_input(graph):
    with pytest.raises(InputError, match="no value was given for the input 'k'"):
        evaluate(graph, {"x": X})


def test_damaged_files(tmp_path, graph):
    path = tmp_path / "x.npz"
    with pytest.raises(InputError, match="no such file"):
        read_inputs(path, graph)
    np.savez_compressed(path, x=X, k=K)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            read_inputs(path, graph)
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            (found,) = read_inputs(path, graph)
        except InputError:
            continue
        assert all(found[name].tolist() == {"x": X, "k": K}[name].tolist() for name in found)


def test_sizes_are_checked_before_memory_is_taken(tmp_path, graph, monkeypatch):
    claim = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**50,)}
    np.lib.format.write_array_header_1_0(claim, header)
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.writestr("x.npy", claim.getvalue())
    with pytest.raises(InputError, match="has only 128 bytes"):
        read_inputs(tmp_path / "in.npz", graph)
    monkeypatch.setattr(arrays, "MAX_BUNDLE_BYTES", 100)
    with pytest.raises(InputError, match="pass the limit"):
        read_inputs(tmp_path / "in.npz", graph)


def test_any_name_is_a_key(tmp_path):
    names = ["file", "allow_pickle", "/a/b:0", "../up", "é", "x.npy"]
    write_arrays(tmp_path / "out", {name: np.array(k) for k, name in enumerate(names)})
    with np.load(tmp_path / "out") as saved:
        assert {name: saved[name] for name in saved} == {name: k for k, name in enumerate(names)}


def test_bfloat16_strings_and_sequences_come_back(tmp_path):
    graph = model("g (bfloat16[2] h, string[1] t, seq(float[2]) s) => (string[1] t) {}")
    given = {"h": X.astype(ml_dtypes.bfloat16), "t": np.array(["é"], object), "s": [X, -X]}
    write_arrays(tmp_path / "in.npz", given)
    assert np.load(tmp_path / "in.npz")["h"].tolist() == X.tolist()
    assert_reads(tmp_path / "in.npz", graph, given)
    np.savez(tmp_path / "raw.npz", h=given["h"])
    assert_reads(tmp_path / "raw.npz", graph, {"h": given["h"]})
