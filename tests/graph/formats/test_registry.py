import pkgutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from patchstep.graph import Builder, Fact, Graph, InputError, formats, load
from patchstep.graph.formats import FORMATS, Format, companions_of, format_of, is_model, save
from patchstep.tui.debugger.picker import model_choices


@pytest.mark.parametrize("entry", FORMATS, ids=lambda entry: entry.name)
def test_an_entry_names_functions(entry):
    for name in filter(None, (entry.reader, entry.companions, entry.exporter)):
        assert callable(pkgutil.resolve_name(f"{formats.__name__}.{name}"))


@pytest.mark.parametrize(
    ("name", "expected", "named"),
    [
        ("m.onnx", "ONNX", True),
        ("M.ONNXTXT", "ONNX", True),
        ("1.onnx.data", "ONNX", False),
        ("model", "ONNX", False),
        ("m.nnef.tgz", "NNEF", True),
        ("m.tar.gz", "NNEF", True),
        ("m.gz", "NNEF", False),
    ],
)
def test_a_file_is_known_by_its_name(tmp_path, name, expected, named):
    assert (format_of(tmp_path / name).name, is_model(tmp_path / name)) == (expected, named)


def test_a_folder_is_a_model_once_it_holds_a_graph_file(tmp_path):
    assert (format_of(tmp_path).name, is_model(tmp_path)) == ("NNEF", False)
    (tmp_path / "graph.nnef").touch()
    assert is_model(tmp_path)


def test_the_picker_offers_every_ending(tmp_path):
    """It has a list of its own, since the screen's process imports nothing of `graph`."""
    paths = [tmp_path / f"m{ending}" for entry in FORMATS for ending in entry.endings]
    for path in paths:
        path.touch()
    assert len(model_choices(f"{tmp_path}/m")) == len(paths)


def test_a_third_format_is_one_module_and_one_entry(tmp_path, monkeypatch):
    def read(path, lenient):
        builder = Builder()
        x = builder.source("x", Fact(np.dtype(np.float32), (2,)))
        y = builder.unary(path.read_text(), x)
        return Graph(builder.nodes, [x], {"y": y})

    module = SimpleNamespace(read=read, companions=lambda path: [path.with_suffix(".weights")])
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.third", module)
    entry = Format("Third", (".third",), "third:read", "third:companions")
    monkeypatch.setattr(formats, "FORMATS", [*FORMATS, entry])
    (path := tmp_path / "m.third").write_text("neg")

    graph = load(path)
    assert graph.outputs["y"].node.op.label == "Neg"
    assert is_model(path)
    assert companions_of(path) == [tmp_path / "m.weights"]
    with pytest.raises(InputError, match="that name means Third, and only ONNX is written"):
        save(graph, path)
    save(graph, tmp_path / "m.onnx")
    assert load(tmp_path / "m.onnx").outputs["y"].fact.dtype == np.float32
