"""Files are written whole or not at all, and nothing that was there is harmed."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from patchstep.graph import InputError, evaluate, load
from patchstep.graph.formats.atomic import whole_file
from patchstep.graph.formats.onnx.write import save, saving, to_proto
from support.text import proto

W = np.linspace(-1, 1, 900, dtype=np.float32).reshape(30, 30) / 3


def source():
    model = proto("""g (float[1] x) => (float[30, 30] y) <float[1] small = {2}> {
        c = Constant <value = float[1] {0}> ()
        a = Add(w, c)  b = Mul(a, small)  y = Mul(b, x) }""")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(W.T))
    return model


def assert_works(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    for graph in load(model), load(path):
        assert evaluate(graph, {"x": [1]})["y"].tolist() == (2 * (W + W.T)).tolist()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def external(tmp_path, monkeypatch):
    """A model with external data, in a world where every model needs it."""
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", 0)
    onnx.save(source(), tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    return tmp_path / "m.onnx"


def test_streaming_gives_the_same_model(tmp_path):
    save(load(source()), tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == to_proto(load(source()))
    assert_works(tmp_path / "m.onnx")


def test_text(tmp_path):
    save(load(source()), tmp_path / "m.onnxtxt")
    result = evaluate(load(tmp_path / "m.onnxtxt"), {"x": [1]})["y"]
    assert result.tolist() == (2 * (W + W.T)).tolist()


def test_saving_over_the_source_keeps_its_data(external):
    before = contents(external.parent)
    graph = load(external)
    save(graph, external)
    after = contents(external.parent)
    assert sorted(after) == ["m.onnx", "m.onnx.1.data", "m.onnx.data"]
    assert after["m.onnx.data"] == before["m.onnx.data"]
    assert_works(external)
    with pytest.raises(InputError, match="external data of the source"):
        save(graph, external.with_name("m.onnx.data"))


@pytest.mark.parametrize("limit", [0, 2**30])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_changes_nothing(external, monkeypatch, limit, failure):
    def fail(array):
        raise failure

    before = contents(external.parent)
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", limit)
    monkeypatch.setattr(saving, "bytes_of", fail)
    with pytest.raises((KeyboardInterrupt, InputError)):
        save(load(external), external)
    assert contents(external.parent) == before


def test_a_link_is_replaced_and_its_target_left_alone(tmp_path):
    (tmp_path / "blob").write_bytes(b"old")
    (tmp_path / "blob").chmod(0o640)
    (tmp_path / "link").symlink_to("blob")
    with whole_file(tmp_path / "link") as file:
        file.write(b"new")
    assert contents(tmp_path) == {"blob": b"old", "link": b"new"}
    assert (tmp_path / "link").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["missing/m.onnx", "."])
def test_a_place_that_cannot_be_written(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        save(load(source()), tmp_path / name)
    assert contents(tmp_path) == {}
