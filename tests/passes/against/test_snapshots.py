import onnx
import pytest

from patchstep.graph import InputError, load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.against import replay
from support.replays import named


def model(first, second):
    return named(f"g (float[N, 4] x) => (float[N, 4] y) {{ a = {first}(x) y = {second}(a) }}")


def replayed_folder(folder):
    timeline = Timeline(load(model("Identity", "Sin")), Sampling())
    replay(timeline, folder)
    return timeline


def test_snapshots_play_in_the_order_of_their_numbers(tmp_path):
    onnx.save(model("Identity", "Sin"), tmp_path / "0-start.onnx")
    onnx.save(model("Dropout", "Sin"), tmp_path / "9-right.onnx")
    onnx.save(model("Dropout", "Cos"), tmp_path / "10-wrong.onnx")
    steps = replayed_folder(tmp_path).steps
    assert [(step.origin.pass_name, step.verdict) for step in steps] == [
        ("9-right", "exact"),
        ("10-wrong", "broken"),
    ]


def test_a_folder_with_no_models(tmp_path):
    with pytest.raises(InputError, match="holds neither"):
        replayed_folder(tmp_path)


def test_a_snapshot_with_no_number(tmp_path):
    onnx.save(model("Identity", "Sin"), tmp_path / "final.onnx")
    with pytest.raises(InputError, match="has no number"):
        replayed_folder(tmp_path)


def test_nnef_models(tmp_path):
    for name, op in (("before", "tanh"), ("after", "sigmoid")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "graph.nnef").write_text(
            "version 1.0; graph g(x) -> (y) { x = external<scalar>(shape = [2, 4]);"
            f"a = exp(x); b = {op}(a); y = add(b, x); }}"
        )
    timeline = Timeline(load(tmp_path / "before"), Sampling())
    replay(timeline, tmp_path / "after")
    assert [(step.verdict, step.removed_names) for step in timeline.steps] == [("broken", ["b"])]


def test_an_output_declared_with_another_dtype_is_not_preserved(tmp_path):
    text = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
    onnx.save(named(text.replace("(float[N] y)", "(double[N] y)")), tmp_path / "after.onnx")
    timeline = Timeline(load(named(text)), Sampling())
    replay(timeline, tmp_path / "after.onnx")
    assert timeline.verdict == "broken"
    assert "declared float64" in timeline.steps[-1].explanation


def test_every_model_in_the_folder_is_played_and_nothing_else(tmp_path):
    def chain(op):
        return named(f"g (float[2, 4] x) => (float[2, 4] y) {{ y = {op}(x) }}")

    onnx.save(chain("Neg"), tmp_path / "1.onnx")
    (tmp_path / "2.ONNX").write_bytes(chain("Abs").SerializeToString())
    (tmp_path / "3.onnxtxt").write_text(onnx.printer.to_text(chain("Exp")))
    (tmp_path / "4").mkdir()
    text = "version 1.0; graph g(x) -> (y) { x = external<scalar>(shape = [2, 4]); y = tanh(x); }"
    (tmp_path / "4" / "graph.nnef").write_text(text)
    (tmp_path / "5.nnef").write_text(text.replace("tanh", "sigmoid"))
    for other in ("1.onnx.data", "2.onnx_data", "._1.onnx", "log1.txt.gz"):
        (tmp_path / other).write_bytes(bytes(8))
    timeline = Timeline(load(chain("Sin")), Sampling())
    replay(timeline, tmp_path)
    assert [s.origin.pass_name for s in timeline.steps if s.verdict == "broken"] == list("12345")
