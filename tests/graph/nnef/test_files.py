"""Folders, archives and tensor files: ordinary ones load, and bad ones get a clear message."""

import gzip
import io
import os
import tarfile

import numpy as np
import pytest

from patchstep.graph import load
from patchstep.graph.errors import InputError
from patchstep.graph.formats.nnef import container
from patchstep.graph.formats.nnef.tensor_file import read_tensor
from support.nnef import assert_close, document, normal, run, tensor_file, write

X, W = {"x": normal(2, 3)}, normal(2)
EXPECTED = [X["x"] * W[:, None]]


def text(label="w"):
    return document(f"w = variable(label = '{label}', shape = [2]); # é\ny = x * w;", X)


def archive(path, members, mode="w:gz"):
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def members(prefix=""):
    return {f"{prefix}w.dat": tensor_file(W), f"{prefix}graph.nnef": text().encode()}


def test_a_folder_or_its_graph_file(tmp_path):
    folder = write(tmp_path / "mon modèle.NNEF", text(), w=W)
    assert_close(run(folder, X), EXPECTED)
    assert_close(run(folder / "graph.nnef", X), EXPECTED)


def test_a_bom_and_crlf(tmp_path):
    write(tmp_path, "\ufeff" + text().replace("\n", "\r\n"), w=W)
    assert_close(run(tmp_path, X), EXPECTED)


@pytest.mark.parametrize("name", ["m.nnef.tgz", "M.TAR", "m.tar.gz", "m.nnef"])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("prefix", ["", "./", "model/"])
def test_an_archive_is_read_in_place_whatever_its_name_says(tmp_path, name, mode, prefix):
    assert_close(run(archive(tmp_path / name, members(prefix), mode), X), EXPECTED)
    assert os.listdir(tmp_path) == [name]


def test_a_hub_cache(tmp_path):
    blobs, snapshot = write(tmp_path / "blobs", text(), w=W), tmp_path / "snapshot"
    snapshot.mkdir()
    for k, name in enumerate(members()):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"{k}"))
    assert_close(run(snapshot, X), EXPECTED)


def test_nothing_is_read_outside_the_folder(tmp_path):
    (tmp_path / "w.dat").write_bytes(tensor_file(W))
    with pytest.raises(InputError, match="outside the model's folder"):
        load(write(tmp_path / "dots", text("a/../../w")))
    with pytest.raises(InputError, match="is missing"):
        load(write(tmp_path / "absolute", text(tmp_path / "w")))
    (write(tmp_path / "link", text()) / "w.dat").symlink_to(tmp_path / "w.dat")
    with pytest.raises(InputError, match="link to a file outside"):
        load(tmp_path / "link")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("graph.nnef", None, "graph.nnef is missing"),
        ("graph.nnef", b"", "graph.nnef is empty"),
        ("graph.nnef", text().encode()[:-30], "graph.nnef:6:.*unexpected"),
        ("graph.nnef", b"\x08\xff", "is not UTF-8"),
        ("graph.nnef", text().replace("1.0", "2.0").encode(), "1:9: NNEF version 2.0"),
        ("w.dat", None, "graph.nnef:6:5: variable: .*w.dat is missing"),
        ("w.dat", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("w.dat", b"\x93NUMPY", "not an NNEF tensor file"),
        ("w.dat", tensor_file(W)[:50], "cut short"),
        ("w.dat", tensor_file(W)[:-1], "has 7 bytes of data, but .2. takes 8"),
        ("w.dat", tensor_file(normal(3)), r"its shape is \[2\], but w.dat holds \[3\]"),
    ],
)
def test_a_bad_file(tmp_path, name, content, message):
    path = write(tmp_path, text(), w=W) / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_a_bad_archive(tmp_path):
    path = tmp_path / "m.tgz"
    with pytest.raises(InputError, match="No such file"):
        load(path)
    whole = archive(path, members()).read_bytes()
    for content, message in [
        (b"", "is empty"),
        (whole[:150], "cut short"),
        (b"<html>" * 200, "not a tar"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (archive(path, {"a.txt": b"a"}).read_bytes(), "holds no graph.nnef"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(path)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
@pytest.mark.parametrize("name", ["w.dat", "skipped.txt"])
def test_an_archive_that_expands_too_far_is_refused_from_its_header(tmp_path, kind, name):
    info = tarfile.TarInfo(name)
    info.size, info.type = 2**32, kind
    (tmp_path / "m.tgz").write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT) + bytes(4096)))
    with pytest.raises(InputError, match="expands to more than 256 MB"):
        load(tmp_path / "m.tgz")


def test_an_archive_with_too_many_members(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_MEMBERS", 2)
    with pytest.raises(InputError, match="more than 2 members"):
        load(archive(tmp_path / "m.tgz", members() | {"more": b""}))


def test_a_submodel_in_an_archive_in_an_archive(tmp_path):
    outer = document("y = tract_core_submodel(x, label = 'inner');", X).encode()
    inner = archive(tmp_path / "inner.tgz", members()).read_bytes()
    path = archive(tmp_path / "m.tgz", {"graph.nnef": outer, "inner.nnef.tgz": inner})
    assert_close(run(path, X), EXPECTED)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u2", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)])
def test_tensor_file(dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) % 4).astype(dtype).reshape(shape)
    np.testing.assert_array_equal(read_tensor(tensor_file(array), ""), array, strict=True)


def test_weights_in_a_vendors_encoding_are_opaque(tmp_path):
    (write(tmp_path, text()) / "w.dat").write_bytes(tensor_file(W, code=0x2050, vendor=0x5452))
    assert load(tmp_path).wire("w").node.op.label == "variable of an unknown encoding"
